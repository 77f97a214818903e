- name: user/demo/quick_gelu
  version: 1
  summary: "x * sigmoid(1.702 x), which both peers have as one op"
  taxonomy: webir.op.elementwise
  inputs: [{ name: x, dtype: [f32], shape: ["..."] }]
  outputs: [{ name: out, dtype: [f32], shape: ["..."] }]
  tolerance: { class: tight }
  determinism: { debug: deterministic, prod: deterministic_within_tolerance }
  gradients: { kind: elementwise, vjp_rule: "grad_out * quick_gelu'(x)" }

- name: user/demo/chain
  version: 1
  summary: Eight elementwise ops, one of them a user's
  taxonomy: webir.block.composite
  inputs:
    - { name: x, dtype: [f32], shape: ["..."] }
    - { name: y, dtype: [f32], shape: ["..."] }
  outputs: [{ name: out, dtype: [f32], shape: ["..."] }]
  effects: []
  graph:
    - { id: scaled, call: mul, inputs: [x, 1.5] }
    - { id: mixed, call: add, inputs: [scaled, y] }
    - { id: active, call: user/demo/quick_gelu, inputs: [mixed] }
    - { id: shifted, call: sub, inputs: [active, 0.25] }
    - { id: bounded, call: tanh, inputs: [shifted] }
    - { id: gated, call: mul, inputs: [bounded, x] }
    - { id: positive, call: relu, inputs: [gated] }
    - { id: out, call: add, inputs: [positive, y] }
