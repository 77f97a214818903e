name: core/flip
version: 1
summary: Reverses the chosen axes, or all
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
attrs:
  - { name: axis, type: ints, default: null }
let:
  flipped: "count(default(axis, range(len(S))) % max(len(S), 1), range(len(S)))"
where:
  - "axis >= -len(S) and axis < len(S)"
  - "flipped <= 1"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/flip_backward }
