name: core/mean_absolute_error
version: 1
summary: The mean distance of a prediction from its target
taxonomy: webir.train.metric
inputs:
  - { name: prediction, dtype: [f32], shape: ["*S"] }
  - { name: target, dtype: [f32], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32], shape: [] }
effects: []
graph:
  - { id: error, call: sub, inputs: [prediction, target] }
  - { id: distance, call: abs, inputs: [error] }
  - { id: out, call: mean, inputs: [distance] }
