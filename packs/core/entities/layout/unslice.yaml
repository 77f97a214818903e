name: core/unslice
version: 1
summary: Lays x out at every step-th position from start, among zeros
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["*shape"] }
attrs:
  - { name: shape, type: ints, range: [0, null] }
  - { name: starts, type: ints }
  - { name: steps, type: ints }
where:
  - "len(shape) == len(S) and len(starts) == len(S) and len(steps) == len(S)"
  - "steps != 0"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
samples: [{ name: strided, inputs: { x: [[1, 2, 3], [4, 5, 6]] }, attrs: { shape: [4, 5], starts: [1, 4], steps: [2, -2] } }]
