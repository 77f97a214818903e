name: core/pad_backward
version: 1
summary: The gradient of pad
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*S"] }
  - { name: grad_out, dtype: [f32, f16], shape: ["*O"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*S"] }
attrs:
  - { name: pads, type: ints }
  - { name: mode, type: string, choices: [constant, edge, reflect, wrap], default: constant }
  - { name: axes, type: ints, default: null }
let:
  chosen: "default(axes, range(len(S))) % max(len(S), 1)"
  before: "put(S * 0, chosen, pads[range(len(chosen))])"
  after: "put(S * 0, chosen, pads[range(len(chosen)) + len(chosen)])"
effects: []
graph:
  - { id: grad_x, call: unpad, inputs: [grad_out], attrs: { before: $before, after: $after, mode: $mode } }
