name: core/triu
version: 1
summary: Zeroes each matrix below its k-th diagonal
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["...", M, N] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["...", M, N] }
attrs:
  - { name: k, type: int, default: 0 }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/triu_backward }
