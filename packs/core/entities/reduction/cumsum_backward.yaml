name: core/cumsum_backward
version: 1
summary: The gradient of cumsum
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: int, default: -1 }
  - { name: exclusive, type: bool, default: false }
  - { name: reverse, type: bool, default: false }
effects: []
graph:
  - { id: onward, call: cumsum, inputs: [grad_out], attrs: { axis: $axis, exclusive: $exclusive } }
  - { id: backward, call: cumsum, inputs: [grad_out], attrs: { axis: $axis, exclusive: $exclusive, reverse: true } }
  - { id: grad_x, call: where, inputs: [$reverse, onward, backward] }
