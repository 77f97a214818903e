name: core/relu
version: 1
summary: x where it is positive, else 0
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16, i32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: "where(x > 0, grad_out, 0)" }
