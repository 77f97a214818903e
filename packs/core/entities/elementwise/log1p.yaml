name: core/log1p
version: 1
summary: log(1 + x), accurate near 0
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["..."] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: "grad_out * log1p'(x)" }
