name: core/weighted_mean
version: 1
summary: The mean of the clients' updates, weighted by their numbers of examples
taxonomy: webir.train.aggregation
inputs:
  - { name: updates, dtype: [f32], shape: [C, N] }
  - { name: counts, dtype: [f32], shape: [C] }
outputs:
  - { name: out, dtype: [f32], shape: [N] }
where: ["C > 0"]
effects: []
graph:
  - { id: total, call: sum, inputs: [counts] }
  - { id: shares, call: div, inputs: [counts, total] }
  - { id: row, call: reshape, inputs: [shares], attrs: { shape: [1, $C] } }
  - { id: mixed, call: matmul, inputs: [row, updates] }
  - { id: out, call: reshape, inputs: [mixed], attrs: { shape: [$N] } }
