name: core/leaky_relu
version: 1
summary: x where it is positive, else alpha * x
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["..."] }
attrs:
  - { name: alpha, type: float, default: 0.01 }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: "grad_out * leaky_relu'(x)" }
