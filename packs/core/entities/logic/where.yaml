name: core/where
version: 1
summary: a where the condition holds, else b
taxonomy: webir.op.elementwise
inputs:
  - { name: condition, dtype: [bool], shape: ["..."] }
  - { name: a, dtype: [f32, f16, i32, u32, bool], shape: ["..."] }
  - { name: b, dtype: [f32, f16, i32, u32, bool], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: { a: "where(condition, grad_out, 0)", b: "where(condition, 0, grad_out)" } }
