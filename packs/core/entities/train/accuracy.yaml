name: core/accuracy
version: 1
summary: The share of examples whose highest score is for the target class
taxonomy: webir.train.metric
inputs:
  - { name: prediction, dtype: [f32], shape: ["*S", C] }
  - { name: target, dtype: [i32], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32], shape: [] }
effects: []
graph:
  - { id: best, call: argmax, inputs: [prediction], attrs: { axis: -1 } }
  - { id: right, call: equal, inputs: [best, target] }
  - { id: counted, call: cast, inputs: [right], attrs: { dtype: f32 } }
  - { id: out, call: mean, inputs: [counted] }
