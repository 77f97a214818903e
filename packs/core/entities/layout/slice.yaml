name: core/slice
version: 1
summary: Takes every step-th element from start up to end, along several axes
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*O"] }
attrs:
  - { name: starts, type: ints }
  - { name: ends, type: ints }
  - { name: axes, type: ints, default: null }
  - { name: steps, type: ints, default: null }
let:
  chosen: "default(axes, range(len(starts))) % max(len(S), 1)"
  step: "put(S * 0 + 1, chosen, default(steps, starts * 0 + 1))"
  start: "put(S * 0, chosen, starts)"
  first: "min(max(start + S * (start < 0), -(step < 0)), S - (step < 0))"
  end: "put(S, chosen, ends)"
  stop: "min(max(end + S * (end < 0), -(step < 0)), S - (step < 0))"
  O: "max(-((first - stop) / step), 0)"
where:
  - "len(ends) == len(starts) and len(chosen) == len(starts)"
  - "len(default(steps, starts)) == len(starts)"
  - "len(starts) <= len(S)"
  - "axes >= -len(S) and axes < len(S)"
  - "count(chosen, chosen) == 1"
  - "steps != 0"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/slice_backward }
