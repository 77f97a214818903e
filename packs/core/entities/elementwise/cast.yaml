name: core/cast
version: 1
summary: x in another dtype; a float that becomes an integer loses its fraction and saturates
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], dtype_from: dtype, shape: ["..."] }
attrs:
  - { name: dtype, type: dtype }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: "grad_out" }
