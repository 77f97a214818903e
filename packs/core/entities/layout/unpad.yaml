name: core/unpad
version: 1
summary: Undoes pad, adding each padding element to the one that it repeats
taxonomy: webir.op.stencil
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*P"] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["*S"] }
attrs:
  - { name: before, type: ints }
  - { name: after, type: ints }
  - { name: mode, type: string, choices: [constant, edge, reflect, wrap], default: constant }
let:
  S: "P - before - after"
  lead: "max(before, 0)"
  cropped: "max(-before, 0)"
  kept: "S + min(before, 0) + min(after, 0)"
  places: "1 + (mode != 'constant') * (lead + max(after, 0))"
where:
  - "len(before) == len(P) and len(after) == len(P)"
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
