name: core/expand_dims
version: 1
summary: Inserts axes of size 1, at these positions of the result
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*O"] }
attrs:
  - { name: axis, type: ints, default: 0 }
let:
  rank: "len(S) + len(axis)"
  chosen: "axis % max(rank, 1)"
  O: "put(range(rank) * 0 + 1, keep(range(rank), not count(chosen, range(rank))), S)"
where:
  - "axis >= -rank and axis < rank"
  - "count(chosen, chosen) == 1"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/expand_dims_backward }
