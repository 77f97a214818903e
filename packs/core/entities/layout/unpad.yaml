name: core/unpad
version: 1
summary: Crops a padded tensor, adding each padding element to the one that it repeats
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
  places: "1 + (mode != 'constant') * (before + after)"
where:
  - "len(before) == len(P) and len(after) == len(P)"
  - "mode == 'constant' or (before >= 0 and after >= 0)"
tolerance: { class: tight }
determinism: { debug: deterministic, prod: deterministic_within_tolerance, fast: deterministic_within_tolerance }
gradients: { kind: none, reason: "It serves backward graphs, which are not differentiated again" }
