name: core/conv2d
version: 1
summary: The cross-correlation of images with M filters, over zero padding
taxonomy: webir.op.contraction
let:
  OH: "(H + pads[0] + pads[2] - dilations[0] * (KH - 1) - 1) / strides[0] + 1"
  OW: "(W + pads[1] + pads[3] - dilations[1] * (KW - 1) - 1) / strides[1] + 1"
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", "D * group", H, W] }
  - { name: weight, dtype: [f32, f16], shape: [M, D, KH, KW] }
  - { name: bias, dtype: [f32, f16], shape: [M], optional: true }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", M, OH, OW] }
attrs:
  - { name: strides, type: ints, length: 2, default: [1, 1], range: [1, null] }
  - { name: pads, type: ints, length: 4, default: [0, 0, 0, 0], range: [0, null] }
  - { name: dilations, type: ints, length: 2, default: [1, 1], range: [1, null] }
  - { name: group, type: int, default: 1, range: [1, null] }
where:
  - "M % group == 0"
  - "H + pads[0] + pads[2] > dilations[0] * (KH - 1)"
  - "W + pads[1] + pads[3] > dilations[1] * (KW - 1)"
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: graph, block: core/conv2d_backward }
