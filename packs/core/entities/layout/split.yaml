name: core/split
version: 1
summary: Cuts x in two along an axis, before the position `at`
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*A", { name: N, axis: axis }, "*B"] }
outputs:
  - { name: first, dtype: [f32, f16, i32, u32, bool], shape: ["*A", at, "*B"] }
  - { name: second, dtype: [f32, f16, i32, u32, bool], shape: ["*A", "N - at", "*B"] }
attrs:
  - { name: at, type: int, range: [0, null] }
  - { name: axis, type: int, default: 0 }
where:
  - "at <= N"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/split_backward }
