name: core/adamw
version: 1
summary: Adam with decoupled weight decay, as in PyTorch
taxonomy: webir.train.optimizer
inputs:
  - { name: param, dtype: [f32], shape: ["*S"] }
  - { name: grad, dtype: [f32], shape: ["*S"] }
  - { name: lr, dtype: [f32], shape: [] }
  - { name: step, dtype: [f32], shape: [] }
  - { name: m, dtype: [f32], shape: ["*S"] }
  - { name: v, dtype: [f32], shape: ["*S"] }
outputs:
  - { name: new_param, dtype: [f32], shape: ["*S"] }
  - { name: new_m, dtype: [f32], shape: ["*S"] }
  - { name: new_v, dtype: [f32], shape: ["*S"] }
attrs:
  - { name: beta1, type: float, default: 0.9, range: [0, 1] }
  - { name: beta2, type: float, default: 0.999, range: [0, 1] }
  - { name: eps, type: float, default: 1e-8, range: [0, null] }
  - { name: weight_decay, type: float, default: 0.01, range: [0, null] }
effects: []
