name: core/log_softmax
version: 1
summary: The logarithm of softmax along an axis, without its underflow
taxonomy: webir.op.normalization
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: int, default: -1 }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: graph, block: core/log_softmax_backward }
