name: core/lora
version: 1
summary: Add a trained product of low rank to a frozen matrix
taxonomy: webir.train.adapter
inputs:
  - { name: weight, dtype: [f32], shape: [M, N] }
  - { name: down, dtype: [f32], shape: [M, rank] }
  - { name: up, dtype: [f32], shape: [rank, N] }
outputs:
  - { name: out, dtype: [f32], shape: [M, N] }
attrs:
  - { name: rank, type: int, default: 8, range: [1, null] }
  - { name: alpha, type: float, default: 8 }
init: { down: uniform, up: zeros }
effects: []
graph:
  - { id: scale, call: div, inputs: [$alpha, $rank] }
  - { id: scaled, call: mul, inputs: [up, scale] }
  - { id: change, call: matmul, inputs: [down, scaled] }
  - { id: out, call: add, inputs: [weight, change] }
