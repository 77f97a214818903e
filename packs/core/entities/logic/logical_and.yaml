name: core/logical_and
version: 1
summary: Whether both a and b hold
taxonomy: webir.op.elementwise
inputs:
  - { name: a, dtype: [bool], shape: ["..."] }
  - { name: b, dtype: [bool], shape: ["..."] }
outputs:
  - { name: out, dtype: [bool], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "Its output is bool" }
