name: core/logical_or
version: 1
summary: Whether a or b holds, or both
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [bool], shape: ["..."] }
  - { name: b, dtype: [bool], shape: ["..."] }
outputs:
  - { name: out, dtype: [bool], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "Its output is bool" }
