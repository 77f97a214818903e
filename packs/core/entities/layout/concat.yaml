name: core/concat
version: 1
summary: Joins up to four tensors along an axis
taxonomy: webir.op.layout
inputs:
  - { name: a, dtype: [f32, f16, i32, u32, bool], shape: ["*A", { name: P, axis: axis }, "*B"] }
  - { name: b, dtype: [f32, f16, i32, u32, bool], shape: ["*A", { name: Q, axis: axis }, "*B"], optional: true }
  - { name: c, dtype: [f32, f16, i32, u32, bool], shape: ["*A", { name: R, axis: axis }, "*B"], optional: true }
  - { name: d, dtype: [f32, f16, i32, u32, bool], shape: ["*A", { name: T, axis: axis }, "*B"], optional: true }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*A", N, "*B"] }
attrs:
  - { name: axis, type: int, default: 0 }
let:
  N: "P + Q + R + T"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/concat_backward }
