name: core/remainder
version: 1
summary: What is left of a after floor division by b, with the sign of b
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [f32, f16, i32, u32], shape: ["..."] }
  - { name: b, dtype: [f32, f16, i32, u32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["..."] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: { a: "grad_out * remainder'(a)", b: "grad_out * remainder'(b)" } }
