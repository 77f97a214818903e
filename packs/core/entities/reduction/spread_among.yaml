name: core/spread_among
version: 1
summary: Shares a reduced value among the elements of x that equal `best`
taxonomy: webir.op.reduction
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: best, dtype: [f32, f16], shape: ["...", { axis: axis, keep: keepdims }] }
  - { name: value, dtype: [f32, f16], shape: ["...", { axis: axis, keep: keepdims }] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: axes, default: null }
  - { name: keepdims, type: bool, default: false }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
