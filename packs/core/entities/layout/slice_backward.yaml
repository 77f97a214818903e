name: core/slice_backward
version: 1
summary: The gradient of slice
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*S"] }
  - { name: grad_out, dtype: [f32, f16], shape: ["*O"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*S"] }
attrs:
  - { name: starts, type: ints }
  - { name: axes, type: ints, default: null }
  - { name: steps, type: ints, default: null }
let:
  chosen: "default(axes, range(len(starts))) % max(len(S), 1)"
  step: "put(S * 0 + 1, chosen, default(steps, starts * 0 + 1))"
  start: "put(S * 0, chosen, starts)"
  first: "min(max(start + S * (start < 0), -(step < 0)), S - (step < 0))"
effects: []
graph:
  - { id: grad_x, call: unslice, inputs: [grad_out], attrs: { shape: $S, starts: $first, steps: $step } }
