name: core/sign
version: 1
summary: -1, 0 or 1, by the sign of x
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16, i32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: "0" }
