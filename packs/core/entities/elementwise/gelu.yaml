name: core/gelu
version: 1
summary: x times the normal distribution function of x; `approximate` may be tanh
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["..."] }
attrs:
  - { name: approximate, type: string, default: none, choices: [none, tanh] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: "grad_out * gelu'(x)" }
