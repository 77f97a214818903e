name: core/cross_entropy
version: 1
summary: The mean negative log-likelihood of the target classes, from logits
taxonomy: webir.train.loss
inputs:
  - { name: prediction, dtype: [f32], shape: ["*S", C] }
  - { name: target, dtype: [i32], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32], shape: [] }
effects: []
