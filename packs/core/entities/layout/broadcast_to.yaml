name: core/broadcast_to
version: 1
summary: Repeats x to a shape, as broadcasting does
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*shape"] }
attrs:
  - { name: shape, type: ints, range: [0, null] }
let:
  own: "[range(len(shape) - len(S)) * 0 + 1, S]"
where:
  - "len(shape) >= len(S)"
  - "own == 1 or own == shape"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/broadcast_to_backward }
