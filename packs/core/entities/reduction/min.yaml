name: core/min
version: 1
summary: The smallest element over the chosen axes, or over all
taxonomy: webir.op.reduction
inputs:
  - { name: x, dtype: [f32, f16, i32, u32], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["...", { axis: axis, keep: keepdims }] }
attrs:
  - { name: axis, type: axes, default: null }
  - { name: keepdims, type: bool, default: false }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/min_backward }
