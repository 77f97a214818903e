name: core/squeeze_backward
version: 1
summary: The gradient of squeeze
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*S"] }
  - { name: grad_out, dtype: [f32, f16], shape: ["*O"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*S"] }
effects: []
graph:
  - { id: grad_x, call: reshape, inputs: [grad_out], attrs: { shape: $S } }
