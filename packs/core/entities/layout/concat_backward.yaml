name: core/concat_backward
version: 1
summary: The gradient of concat
taxonomy: webir.block.composite
inputs:
  - { name: a, dtype: [f32, f16], shape: ["*A", { name: P, axis: axis }, "*B"] }
  - { name: b, dtype: [f32, f16], shape: ["*A", { name: Q, axis: axis }, "*B"], optional: true }
  - { name: c, dtype: [f32, f16], shape: ["*A", { name: R, axis: axis }, "*B"], optional: true }
  - { name: d, dtype: [f32, f16], shape: ["*A", { name: T, axis: axis }, "*B"], optional: true }
  - { name: grad_out, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
outputs:
  - { name: grad_a, dtype: [f32, f16], shape: ["*A", "P", "*B"] }
  - { name: grad_b, dtype: [f32, f16], shape: ["*A", "end_b - P", "*B"] }
  - { name: grad_c, dtype: [f32, f16], shape: ["*A", "end_c - end_b", "*B"] }
  - { name: grad_d, dtype: [f32, f16], shape: ["*A", "N - end_c", "*B"] }
attrs:
  - { name: axis, type: int, default: 0 }
let:
  end_b: "P + Q"
  end_c: "P + Q + R"
effects: []
graph:
  - { id: grad_a, call: slice, inputs: [grad_out], attrs: { starts: 0, ends: $P, axes: $axis } }
  - { id: grad_b, call: slice, inputs: [grad_out], attrs: { starts: $P, ends: $end_b, axes: $axis } }
  - { id: grad_c, call: slice, inputs: [grad_out], attrs: { starts: $end_b, ends: $end_c, axes: $axis } }
  - { id: grad_d, call: slice, inputs: [grad_out], attrs: { starts: $end_c, ends: $N, axes: $axis } }
