name: core/matrix_transpose
version: 1
summary: Swaps the last two axes
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["...", M, N] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["...", N, M] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/matrix_transpose_backward }
