name: core/gather
version: 1
summary: Takes the slices of x along an axis that the indices name
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*A", { name: N, axis: axis }, "*B"] }
  - { name: indices, dtype: [i32], shape: ["*I"], domain: ["-N", "N - 1"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*A", "*I", "*B"] }
attrs:
  - { name: axis, type: int, default: 0 }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/gather_backward }
