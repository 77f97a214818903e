name: core/mse
version: 1
summary: The mean squared error
taxonomy: webir.train.loss
inputs:
  - { name: prediction, dtype: [f32], shape: ["*S"] }
  - { name: target, dtype: [f32], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32], shape: [] }
effects: []
graph:
  - { id: error, call: sub, inputs: [prediction, target] }
  - { id: squared, call: square, inputs: [error] }
  - { id: out, call: mean, inputs: [squared] }
