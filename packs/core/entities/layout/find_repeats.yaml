name: core/find_repeats
version: 1
summary: For each index, where it recurs in its own run of positions, and first in each run
taxonomy: webir.op.reduction
inputs:
  - { name: indices, dtype: [i32], shape: [K] }
outputs:
  - { name: near, dtype: [i32], shape: [K, run] }
  - { name: far, dtype: [i32], shape: [K, runs] }
attrs:
  - { name: size, type: int, range: [0, null] }
let:
  run: "where(K > 16384, 256, where(K > 1024, 64, 16))"
  runs: "(K + run - 1) / run"
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
