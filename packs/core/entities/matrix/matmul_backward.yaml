name: core/matmul_backward
version: 1
summary: The gradient of matmul
taxonomy: webir.block.composite
inputs:
  - { name: a, dtype: [f32, f16], shape: ["...", M, K] }
  - { name: b, dtype: [f32, f16], shape: ["...", K, N] }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", M, N] }
outputs:
  - { name: grad_a, dtype: [f32, f16], shape: ["...", M, K] }
  - { name: grad_b, dtype: [f32, f16], shape: ["...", K, N] }
effects: []
graph:
  - { id: a_t, call: matrix_transpose, inputs: [a] }
  - { id: b_t, call: matrix_transpose, inputs: [b] }
  - { id: grad_a, call: matmul, inputs: [grad_out, b_t] }
  - { id: grad_b, call: matmul, inputs: [a_t, grad_out] }
