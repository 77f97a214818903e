name: core/coordinate_median
version: 1
summary: The median of the clients' updates for each element, with NaN as the largest
taxonomy: webir.train.aggregation
inputs:
  - { name: updates, dtype: [f32], shape: [C, N] }
  - { name: counts, dtype: [f32], shape: [C] }
outputs:
  - { name: out, dtype: [f32], shape: [N] }
where: ["C > 0"]
effects: []
