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
let:
  K: "prod(I)"
  flat: "[prod(A), K, prod(B)]"
  whole: "[A, N, B]"
effects: []
graph:
  - { id: ids, call: reshape, inputs: [indices], attrs: { shape: $K } }
  - { id: rows, call: reshape, inputs: [grad_out], attrs: { shape: $flat } }
  - { id: same, call: find_repeats, inputs: [ids], attrs: { size: $N } }
  - { id: partial, call: sum_rows, inputs: [rows, same.near] }
  - { id: totals, call: sum_rows, inputs: [partial, same.far] }
  - { id: table, call: scatter, inputs: [ids, totals], attrs: { size: $N } }
  - { id: grad_x, call: reshape, inputs: [table], attrs: { shape: $whole } }
