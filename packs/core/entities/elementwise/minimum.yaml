name: core/minimum
version: 1
summary: The smaller of a and b; NaN if either is
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [f32, f16, i32, u32], shape: ["..."] }
  - { name: b, dtype: [f32, f16, i32, u32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: { a: "grad_out * minimum'(a)", b: "grad_out * minimum'(b)" } }
