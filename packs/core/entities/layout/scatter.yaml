name: core/scatter
version: 1
summary: Puts gathered slices back among zeros; of those with one index, the first counts
taxonomy: webir.op.layout
inputs:
  - { name: like, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
  - { name: indices, dtype: [i32], shape: ["*I"], domain: ["-N", "N - 1"] }
  - { name: values, dtype: [f32, f16], shape: ["*A", "*I", "*B"] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
attrs:
  - { name: axis, type: int, default: 0 }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
