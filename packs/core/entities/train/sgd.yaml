name: core/sgd
version: 1
summary: Stochastic gradient descent with momentum, as in PyTorch
taxonomy: webir.train.optimizer
inputs:
  - { name: param, dtype: [f32], shape: ["*S"] }
  - { name: grad, dtype: [f32], shape: ["*S"] }
  - { name: lr, dtype: [f32], shape: [] }
  - { name: step, dtype: [f32], shape: [] }
  - { name: velocity, dtype: [f32], shape: ["*S"] }
outputs:
  - { name: new_param, dtype: [f32], shape: ["*S"] }
  - { name: new_velocity, dtype: [f32], shape: ["*S"] }
attrs:
  - { name: momentum, type: float, default: 0, range: [0, null] }
  - { name: weight_decay, type: float, default: 0, range: [0, null] }
  - { name: nesterov, type: bool, default: false }
effects: []
