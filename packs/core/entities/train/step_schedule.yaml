name: core/step_schedule
version: 1
summary: Multiply the learning rate by gamma every step_size steps
taxonomy: webir.train.scheduler
inputs:
  - { name: lr, dtype: [f32], shape: [] }
  - { name: done, dtype: [f32], shape: [] }
  - { name: total, dtype: [f32], shape: [] }
outputs:
  - { name: out, dtype: [f32], shape: [] }
attrs:
  - { name: step_size, type: int, range: [1, null] }
  - { name: gamma, type: float, default: 0.1, range: [0, null] }
effects: []
