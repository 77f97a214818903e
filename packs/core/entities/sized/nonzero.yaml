name: core/nonzero
version: 1
summary: The coordinates of the elements that are not zero, one row for each axis
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
let: { R: len(S), N: prod(S) }
outputs:
  - { name: out, dtype: [i32], shape: [R, { name: K, max: N }] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: The output is integers }
