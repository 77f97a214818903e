name: core/square
version: 1
summary: x times itself; integers wrap
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16, i32, u32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["..."] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: "grad_out * square'(x)" }
