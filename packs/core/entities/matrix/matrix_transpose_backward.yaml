name: core/matrix_transpose_backward
version: 1
summary: The gradient of matrix_transpose
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", M, N] }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", N, M] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", M, N] }
effects: []
graph:
  - { id: grad_x, call: matrix_transpose, inputs: [grad_out] }
