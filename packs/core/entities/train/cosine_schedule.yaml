name: core/cosine_schedule
version: 1
summary: Lower the learning rate to min_lr along half a cosine, after a linear warm-up
taxonomy: webir.train.scheduler
inputs:
  - { name: lr, dtype: [f32], shape: [] }
  - { name: done, dtype: [f32], shape: [] }
  - { name: total, dtype: [f32], shape: [] }
outputs:
  - { name: out, dtype: [f32], shape: [] }
attrs:
  - { name: min_lr, type: float, default: 0, range: [0, null] }
  - { name: warmup, type: int, default: 0, range: [0, null] }
effects: []
