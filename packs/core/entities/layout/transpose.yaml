name: core/transpose
version: 1
summary: Puts the axes in the given order, or reverses them
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*O"] }
attrs:
  - { name: axes, type: ints, default: null }
let:
  order: "default(axes, len(S) - 1 - range(len(S))) % max(len(S), 1)"
  O: "S[order]"
where:
  - "axes >= -len(S) and axes < len(S)"
  - "len(order) == len(S)"
  - "count(order, order) == 1"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/transpose_backward }
