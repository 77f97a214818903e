name: core/squeeze
version: 1
summary: Drops the chosen axes of size 1, or all of them
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*O"] }
attrs:
  - { name: axis, type: ints, default: null }
let:
  chosen: "default(axis, keep(range(len(S)), S == 1)) % max(len(S), 1)"
  O: "keep(S, not count(chosen, range(len(S))))"
where:
  - "axis >= -len(S) and axis < len(S)"
  - "count(chosen, chosen) == 1"
  - "S[axis] == 1"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/squeeze_backward }
