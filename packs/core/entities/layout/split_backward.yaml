name: core/split_backward
version: 1
summary: The gradient of split
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
  - { name: grad_first, dtype: [f32, f16], shape: ["*A", { name: P, axis: axis }, "*B"] }
  - { name: grad_second, dtype: [f32, f16], shape: ["*A", { name: Q, axis: axis }, "*B"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
attrs:
  - { name: axis, type: int, default: 0 }
effects: []
graph:
  - { id: grad_x, call: concat, inputs: [grad_first, grad_second], attrs: { axis: $axis } }
