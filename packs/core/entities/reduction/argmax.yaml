name: core/argmax
version: 1
summary: The position of the first largest element, or of the first NaN
taxonomy: webir.op.reduction
inputs:
  - { name: x, dtype: [f32, f16, i32, u32], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: out, dtype: [i32], shape: ["...", { axis: axis, keep: keepdims }] }
attrs:
  - { name: axis, type: axes, default: null }
  - { name: keepdims, type: bool, default: false }
where: ["N > 0"]
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "Its output is an index" }
