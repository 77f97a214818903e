name: core/norm_gradient
version: 1
summary: The gradient of layer_norm by x, or of rms_norm without `centre`
taxonomy: webir.op.normalization
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: scale, dtype: [f32, f16], shape: [N], optional: true }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: axes, default: -1 }
  - { name: epsilon, type: float, default: 1e-5, range: [0, null] }
  - { name: centre, type: bool, default: true }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
