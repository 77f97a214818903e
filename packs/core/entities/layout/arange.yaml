name: core/arange
version: 1
summary: The integers from start up to stop, step apart
taxonomy: webir.op.layout
inputs: []
outputs:
  - { name: out, dtype: [i32, u32, f32, f16], shape: [N], dtype_from: dtype }
attrs:
  - { name: start, type: int, default: 0 }
  - { name: stop, type: int }
  - { name: step, type: int, default: 1 }
  - { name: dtype, type: dtype, choices: [i32, u32, f32, f16], default: i32 }
let:
  N: "max(-((start - stop) / step), 0)"
where:
  - "step != 0"
  - "dtype != 'u32' or N == 0 or min(start, start + (N - 1) * step) >= 0"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: It has no inputs }
