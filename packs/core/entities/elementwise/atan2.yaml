name: core/atan2
version: 1
summary: The angle of the point (b, a), from -pi to pi
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [f32, f16], shape: ["..."] }
  - { name: b, dtype: [f32, f16], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["..."] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: { a: "grad_out * atan2'(a)", b: "grad_out * atan2'(b)" } }
