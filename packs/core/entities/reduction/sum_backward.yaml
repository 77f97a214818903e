name: core/sum_backward
version: 1
summary: The gradient of sum
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", { axis: axis, keep: keepdims }] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: axes, default: null }
  - { name: keepdims, type: bool, default: false }
effects: []
graph:
  - { id: grad_x, call: spread, inputs: [x, grad_out], attrs: { axis: $axis, keepdims: $keepdims } }
