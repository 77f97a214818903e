name: core/add_along_axis
version: 1
summary: Adds each value at its index along an axis of zeros
taxonomy: webir.op.reduction
inputs:
  - { name: indices, dtype: [i32], shape: ["*A", { name: K, axis: axis }, "*B"], domain: ["-size", "size - 1"] }
  - { name: values, dtype: [f32, f16], shape: ["*A", { name: K, axis: axis }, "*B"] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["*A", size, "*B"] }
attrs:
  - { name: size, type: int, range: [0, null] }
  - { name: axis, type: int, default: -1 }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
