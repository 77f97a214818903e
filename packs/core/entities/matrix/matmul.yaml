name: core/matmul
version: 1
summary: The matrix product over the last two axes
taxonomy: webir.op.contraction
inputs:
  - { name: a, dtype: [f32, f16, i32, u32], shape: ["...", M, K] }
  - { name: b, dtype: [f32, f16, i32, u32], shape: ["...", K, N] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["...", M, N] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: graph, block: core/matmul_backward }
