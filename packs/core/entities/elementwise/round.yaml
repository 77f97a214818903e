name: core/round
version: 1
summary: x rounded to the nearest integer, and a half to the even one
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: "0" }
