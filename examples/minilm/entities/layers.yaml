# The parts of a BERT encoder. B counts sentences, S tokens and H features.
- name: user/demo/linear
  version: 1
  summary: Multiply by a matrix of [in, out], and add a bias
  taxonomy: webir.block.composite
  inputs:
    - { name: x, dtype: [f32], shape: [B, S, K] }
    - { name: weight, dtype: [f32], shape: [K, N] }
    - { name: bias, dtype: [f32], shape: [N] }
  outputs: [{ name: out, dtype: [f32], shape: [B, S, N] }]
  effects: []
  graph:
    # A reshape copies nothing, and one tall product spares broadcasting the weight over B.
    - { id: tokens, call: reshape, inputs: [x], attrs: { shape: [$(B * S), $K] } }
    - { id: product, call: matmul, inputs: [tokens, weight] }
    - { id: biased, call: add, inputs: [product, bias] }
    - { id: out, call: reshape, inputs: [biased], attrs: { shape: [$B, $S, $N] } }

- name: user/demo/embeddings
  version: 1
  summary: Embed each token and its position, in a text of one segment
  taxonomy: webir.block.composite
  inputs:
    - { name: ids, dtype: [i32], shape: [B, S] }
    - { name: words, dtype: [f32], shape: [V, H] }
    - { name: positions, dtype: [f32], shape: [P, H] }
    - { name: segments, dtype: [f32], shape: [T, H] }
    - { name: norm_scale, dtype: [f32], shape: [H] }
    - { name: norm_bias, dtype: [f32], shape: [H] }
  outputs: [{ name: out, dtype: [f32], shape: [B, S, H] }]
  where: ["S <= P"]
  effects: []
  graph:
    - { id: word, call: gather, inputs: [words, ids] }
    - { id: position, call: slice, inputs: [positions], attrs: { starts: [0], ends: [$S] } }
    - { id: segment, call: slice, inputs: [segments], attrs: { starts: [0], ends: [1] } }
    - { id: place, call: add, inputs: [position, segment] }
    - { id: total, call: add, inputs: [word, place] }
    - { id: out, call: layer_norm, inputs: [total, norm_scale, norm_bias], attrs: { epsilon: 1e-12 } }

- name: user/demo/attention
  version: 1
  summary: Scaled dot-product attention with several heads, and a bias for each key
  taxonomy: webir.block.composite
  inputs:
    - { name: q, dtype: [f32], shape: [B, S, H] }
    - { name: k, dtype: [f32], shape: [B, S, H] }
    - { name: v, dtype: [f32], shape: [B, S, H] }
    - { name: key_bias, dtype: [f32], shape: [B, 1, 1, S] }
  outputs: [{ name: out, dtype: [f32], shape: [B, S, H] }]
  attrs:
    - { name: heads, type: int, range: [1, null] }
    - { name: scale, type: float }
  where: ["H % heads == 0"]
  effects: []
  graph:
    - { id: q_cut, call: reshape, inputs: [q], attrs: &cut { shape: [$B, $S, $heads, $(H / heads)] } }
    - { id: k_cut, call: reshape, inputs: [k], attrs: *cut }
    - { id: v_cut, call: reshape, inputs: [v], attrs: *cut }
    - { id: queries, call: transpose, inputs: [q_cut], attrs: { axes: [0, 2, 1, 3] } }
    - { id: keys, call: transpose, inputs: [k_cut], attrs: { axes: [0, 2, 3, 1] } }
    - { id: values, call: transpose, inputs: [v_cut], attrs: { axes: [0, 2, 1, 3] } }
    - { id: scores, call: matmul, inputs: [queries, keys] }
    - { id: scaled, call: mul, inputs: [scores, $scale] }
    - { id: masked, call: add, inputs: [scaled, key_bias] }
    - { id: shares, call: softmax, inputs: [masked] }
    - { id: mixed, call: matmul, inputs: [shares, values] }
    - { id: by_token, call: transpose, inputs: [mixed], attrs: { axes: [0, 2, 1, 3] } }
    - { id: out, call: reshape, inputs: [by_token], attrs: { shape: [$B, $S, $H] } }

- name: user/demo/encoder_layer
  version: 1
  summary: Self-attention, then a feed-forward network, each with a residual and a layer norm
  taxonomy: webir.block.composite
  inputs:
    - { name: x, dtype: [f32], shape: [B, S, H] }
    - { name: key_bias, dtype: [f32], shape: [B, 1, 1, S] }
    - { name: q_w, dtype: [f32], shape: [H, H] }
    - { name: q_b, dtype: [f32], shape: [H] }
    - { name: k_w, dtype: [f32], shape: [H, H] }
    - { name: k_b, dtype: [f32], shape: [H] }
    - { name: v_w, dtype: [f32], shape: [H, H] }
    - { name: v_b, dtype: [f32], shape: [H] }
    - { name: mix_w, dtype: [f32], shape: [H, H] }
    - { name: mix_b, dtype: [f32], shape: [H] }
    - { name: norm1_w, dtype: [f32], shape: [H] }
    - { name: norm1_b, dtype: [f32], shape: [H] }
    - { name: up_w, dtype: [f32], shape: [H, F] }
    - { name: up_b, dtype: [f32], shape: [F] }
    - { name: down_w, dtype: [f32], shape: [F, H] }
    - { name: down_b, dtype: [f32], shape: [H] }
    - { name: norm2_w, dtype: [f32], shape: [H] }
    - { name: norm2_b, dtype: [f32], shape: [H] }
  outputs: [{ name: out, dtype: [f32], shape: [B, S, H] }]
  attrs:
    - { name: heads, type: int, range: [1, null] }
    - { name: scale, type: float }
  effects: []
  graph:
    - { id: q, call: user/demo/linear, inputs: [x, q_w, q_b] }
    - { id: k, call: user/demo/linear, inputs: [x, k_w, k_b] }
    - { id: v, call: user/demo/linear, inputs: [x, v_w, v_b] }
    - id: attended
      call: user/demo/attention
      inputs: [q, k, v, key_bias]
      attrs: { heads: $heads, scale: $scale }
    - { id: mixed, call: user/demo/linear, inputs: [attended, mix_w, mix_b] }
    - { id: sum1, call: add, inputs: [x, mixed] }
    - { id: middle, call: layer_norm, inputs: [sum1, norm1_w, norm1_b], attrs: { epsilon: 1e-12 } }
    - { id: up, call: user/demo/linear, inputs: [middle, up_w, up_b] }
    - { id: active, call: gelu, inputs: [up] }
    - { id: down, call: user/demo/linear, inputs: [active, down_w, down_b] }
    - { id: sum2, call: add, inputs: [middle, down] }
    - { id: out, call: layer_norm, inputs: [sum2, norm2_w, norm2_b], attrs: { epsilon: 1e-12 } }

- name: user/demo/mean_pool
  version: 1
  summary: The mean of the tokens whose mask is 1
  taxonomy: webir.block.composite
  inputs:
    - { name: x, dtype: [f32], shape: [B, S, H] }
    - { name: mask, dtype: [f32], shape: [B, S] }
  outputs: [{ name: out, dtype: [f32], shape: [B, H] }]
  effects: []
  graph:
    - { id: row, call: reshape, inputs: [mask], attrs: { shape: [$B, 1, $S] } }
    - { id: product, call: matmul, inputs: [row, x] }
    - { id: total, call: reshape, inputs: [product], attrs: { shape: [$B, $H] } }
    - { id: count, call: sum, inputs: [mask], attrs: { axis: -1, keepdims: true } }
    - { id: divisor, call: maximum, inputs: [count, 1] }
    - { id: out, call: div, inputs: [total, divisor] }

- name: user/demo/normalize
  version: 1
  summary: Scale each row to a length of 1
  taxonomy: webir.block.composite
  inputs: [{ name: x, dtype: [f32], shape: ["...", H] }]
  outputs: [{ name: out, dtype: [f32], shape: ["...", H] }]
  effects: []
  graph:
    # A row with a root mean square of 1 has the length sqrt(H).
    - { id: even, call: rms_norm, inputs: [x], attrs: { epsilon: 1e-24 } }
    - { id: shrink, call: rsqrt, inputs: [$H] }
    - { id: out, call: mul, inputs: [even, shrink] }
