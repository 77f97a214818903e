name: core/triu_backward
version: 1
summary: The gradient of triu
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", M, N] }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", M, N] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", M, N] }
attrs:
  - { name: k, type: int, default: 0 }
effects: []
graph:
  - { id: grad_x, call: triu, inputs: [grad_out], attrs: { k: $k } }
