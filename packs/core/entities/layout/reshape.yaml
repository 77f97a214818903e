name: core/reshape
version: 1
summary: The same elements in another shape, of which one size may be -1
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*O"] }
attrs:
  - { name: shape, type: ints, range: [-1, null] }
let:
  O: "where(shape == -1, prod(S) / max(abs(prod(shape)), 1), shape)"
where:
  - "count(shape, -1) <= 1"
  - "count(shape, -1) == 0 or count(shape, 0) == 0"
  - "prod(O) == prod(S)"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/reshape_backward }
