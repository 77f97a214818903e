name: core/div
version: 1
summary: The quotient a / b
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [f32, f16], shape: ["..."] }
  - { name: b, dtype: [f32, f16], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["..."] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: { a: "grad_out * div'(a)", b: "grad_out * div'(b)" } }
