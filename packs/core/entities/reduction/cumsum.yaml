name: core/cumsum
version: 1
summary: The running sum along an axis
taxonomy: webir.op.scan
inputs:
  - { name: x, dtype: [f32, f16, i32, u32], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: int, default: -1 }
  - { name: exclusive, type: bool, default: false }
  - { name: reverse, type: bool, default: false }
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: graph, block: core/cumsum_backward }
