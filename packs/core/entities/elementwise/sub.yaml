name: core/sub
version: 1
summary: The difference a - b; integers wrap
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [f32, f16, i32, u32], shape: ["..."] }
  - { name: b, dtype: [f32, f16, i32, u32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["..."] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: { a: "grad_out", b: "-grad_out" } }
