name: core/axes_last
version: 1
summary: Moves the chosen axes to the end, and merges them into one
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", N] }
attrs:
  - { name: axis, type: axes, default: -1 }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
