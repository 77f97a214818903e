name: core/less_equal
version: 1
summary: Whether a is at most b; false if either is NaN
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [f32, f16, i32, u32], shape: ["..."] }
  - { name: b, dtype: [f32, f16, i32, u32], shape: ["..."] }
outputs:
  - { name: out, dtype: [bool], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "Its output is bool" }
