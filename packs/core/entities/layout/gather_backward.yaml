name: core/gather_backward
version: 1
summary: The gradient of gather
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
  - { name: indices, dtype: [i32], shape: ["*I"] }
  - { name: grad_out, dtype: [f32, f16], shape: ["*A", "*I", "*B"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
attrs:
  - { name: axis, type: int, default: 0 }
effects: []
graph:
  - { id: totals, call: sum_repeats, inputs: [x, indices, grad_out], attrs: { axis: $axis } }
  - { id: grad_x, call: scatter, inputs: [x, indices, totals], attrs: { axis: $axis } }
