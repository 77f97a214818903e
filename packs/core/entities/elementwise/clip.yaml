name: core/clip
version: 1
summary: x held between min and max; max wins where they cross
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [f32, f16, i32, u32], shape: ["..."] }
  - { name: min, dtype: [f32, f16, i32, u32], shape: ["..."], optional: true }
  - { name: max, dtype: [f32, f16, i32, u32], shape: ["..."], optional: true }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: elementwise, vjp_rule: { x: "grad_out * clip'(x)", min: "grad_out * clip'(min)", max: "grad_out * clip'(max)" } }
