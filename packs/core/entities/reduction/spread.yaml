name: core/spread
version: 1
summary: Repeats a reduced value over the axes that it has lost from `like`
taxonomy: webir.op.reduction
inputs:
  - { name: like, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: value, dtype: [f32, f16], shape: ["...", { axis: axis, keep: keepdims }] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: axes, default: null }
  - { name: keepdims, type: bool, default: false }
  - { name: divide, type: bool, default: false }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
