name: core/flip_backward
version: 1
summary: The gradient of flip
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*S"] }
  - { name: grad_out, dtype: [f32, f16], shape: ["*S"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*S"] }
attrs:
  - { name: axis, type: ints, default: null }
effects: []
graph:
  - { id: grad_x, call: flip, inputs: [grad_out], attrs: { axis: $axis } }
