name: core/conv2d_backward
version: 1
summary: The gradient of conv2d
taxonomy: webir.block.composite
let:
  OH: "(H + pads[0] + pads[2] - dilations[0] * (KH - 1) - 1) / strides[0] + 1"
  OW: "(W + pads[1] + pads[3] - dilations[1] * (KW - 1) - 1) / strides[1] + 1"
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", "D * group", H, W] }
  - { name: weight, dtype: [f32, f16], shape: [M, D, KH, KW] }
  - { name: bias, dtype: [f32, f16], shape: [M], optional: true }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", M, OH, OW] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", "D * group", H, W] }
  - { name: grad_weight, dtype: [f32, f16], shape: ["...", M, D, KH, KW] }
  - { name: grad_bias, dtype: [f32, f16], shape: ["...", M] }
attrs:
  - { name: strides, type: ints, length: 2, default: [1, 1], range: [1, null] }
  - { name: pads, type: ints, length: 4, default: [0, 0, 0, 0], range: [0, null] }
  - { name: dilations, type: ints, length: 2, default: [1, 1], range: [1, null] }
  - { name: group, type: int, default: 1, range: [1, null] }
effects: []
graph:
  - id: grad_x
    call: conv2d_input_gradient
    inputs: [x, weight, grad_out]
    attrs:
      strides: $strides
      pads: $pads
      dilations: $dilations
      group: $group
  - id: grad_weight
    call: conv2d_weight_gradient
    inputs: [x, weight, grad_out]
    attrs:
      strides: $strides
      pads: $pads
      dilations: $dilations
      group: $group
  - { id: grad_bias, call: sum, inputs: [grad_out], attrs: { axis: [-2, -1] } }
