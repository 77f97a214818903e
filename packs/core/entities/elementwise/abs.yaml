name: core/abs
version: 1
summary: The magnitude of x
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16, i32, u32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: "grad_out * abs'(x)" }
