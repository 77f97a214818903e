name: core/transpose_backward
version: 1
summary: The gradient of transpose
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*S"] }
  - { name: grad_out, dtype: [f32, f16], shape: ["*O"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*S"] }
attrs:
  - { name: axes, type: ints, default: null }
let:
  order: "default(axes, len(S) - 1 - range(len(S))) % max(len(S), 1)"
  inverse: "put(order, order, range(len(S)))"
effects: []
graph:
  - { id: grad_x, call: transpose, inputs: [grad_out], attrs: { axes: $inverse } }
