name: core/logical_not
version: 1
summary: Whether x is false
taxonomy: webir.op.elementwise
inputs:
  - { name: x, dtype: [bool], shape: ["..."] }
outputs:
  - { name: out, dtype: [bool], shape: ["..."] }
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: none, reason: "Its output is bool" }
