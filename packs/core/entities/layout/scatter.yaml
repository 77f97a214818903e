name: core/scatter
version: 1
summary: Puts rows at their indices among zeros; of those with one index, the first counts
taxonomy: webir.op.layout
inputs:
  - { name: indices, dtype: [i32], shape: [K] }
  - { name: values, dtype: [f32, f16], shape: ["...", K, D] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", size, D] }
attrs:
  - { name: size, type: int, range: [0, null] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
