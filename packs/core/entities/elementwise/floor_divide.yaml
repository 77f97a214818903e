name: core/floor_divide
version: 1
summary: The quotient a / b, rounded down
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [f32, f16, i32, u32], shape: ["..."] }
  - { name: b, dtype: [f32, f16, i32, u32], shape: ["..."] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["..."] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: elementwise, vjp_rule: { a: "0", b: "0" } }
