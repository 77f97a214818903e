name: core/sum_rows
version: 1
summary: Sums the rows of x that each row of `rows` names; one outside counts as zeros
taxonomy: webir.op.reduction
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", K, D] }
  - { name: rows, dtype: [i32], shape: [M, R] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", M, D] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
