name: core/pad
version: 1
summary: Extends the axes with a constant or with elements of x; negative pads crop first
taxonomy: webir.op.layout
inputs:
  - { name: x, dtype: [f32, f16, i32, u32, bool], shape: ["*S"] }
outputs:
  - { name: out, dtype: [f32, f16, i32, u32, bool], shape: ["*O"] }
attrs:
  - { name: pads, type: ints }
  - { name: mode, type: string, choices: [constant, edge, reflect, wrap], default: constant }
  - { name: value, type: float, default: 0 }
  - { name: axes, type: ints, default: null }
let:
  chosen: "default(axes, range(len(S))) % max(len(S), 1)"
  before: "put(S * 0, chosen, pads[range(len(chosen))])"
  after: "put(S * 0, chosen, pads[range(len(chosen)) + len(chosen)])"
  lead: "max(before, 0)"
  cropped: "max(-before, 0)"
  kept: "S + min(before, 0) + min(after, 0)"
  O: "before + S + after"
where:
  - "axes >= -len(S) and axes < len(S)"
  - "count(chosen, chosen) == 1"
  - "len(pads) == 2 * len(chosen)"
  - "mode == 'constant' or kept > 0 or O == 0"
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/pad_backward }
