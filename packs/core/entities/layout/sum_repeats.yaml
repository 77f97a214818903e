name: core/sum_repeats
version: 1
summary: Gives each gathered slice the sum of all those with the same index
taxonomy: webir.op.reduction
inputs:
  - { name: like, dtype: [f32, f16], shape: ["*A", { name: N, axis: axis }, "*B"] }
  - { name: indices, dtype: [i32], shape: ["*I"], domain: ["-N", "N - 1"] }
  - { name: values, dtype: [f32, f16], shape: ["*A", "*I", "*B"] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["*A", "*I", "*B"] }
attrs:
  - { name: axis, type: int, default: 0 }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
