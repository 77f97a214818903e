name: core/rms_norm
version: 1
summary: x at a root mean square of 1 over the chosen axes, then scaled
taxonomy: webir.op.normalization
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: scale, dtype: [f32, f16], shape: [N], optional: true }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: axes, default: -1 }
  - { name: epsilon, type: float, default: 1e-5, range: [0, null] }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: graph, block: core/rms_norm_backward }
