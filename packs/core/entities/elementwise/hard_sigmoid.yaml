name: core/hard_sigmoid
version: 1
summary: alpha * x + beta, held between 0 and 1
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["..."] }
attrs:
  - { name: alpha, type: float, default: 0.2 }
  - { name: beta, type: float, default: 0.5 }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: "grad_out * hard_sigmoid'(x)" }
