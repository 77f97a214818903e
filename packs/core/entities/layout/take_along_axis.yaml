name: core/take_along_axis
version: 1
summary: Picks elements along an axis by indices of the same rank, broadcasting the other axes
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
  - { name: indices, dtype: [i32], shape: ["*I"], domain: ["-N", "N - 1"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*O"] }
attrs:
  - { name: axis, type: int, default: -1 }
let:
  N: "S[axis]"
  along: "put(S * 0, axis, 1)"
  O: "where(along or S == 1, I, S)"
where:
  - "len(I) == len(S)"
  - "axis >= -len(S) and axis < len(S)"
  - "along or I == S or I == 1 or S == 1"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/take_along_axis_backward }
