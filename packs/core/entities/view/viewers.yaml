- name: core/line_plot
  version: 1
  summary: Plot each row as a line over its index
  taxonomy: webir.view.viewer
  inputs: [{ name: y, dtype: [f32, f16, i32, u32], shape: ["...", N] }]
  outputs: [{ name: svg, type: bytes }]
  attrs:
    - { name: title, type: string, default: "" }
    - { name: x_label, type: string, default: "" }
    - { name: y_label, type: string, default: "" }
    - { name: log, type: bool, default: false }
  effects: []

- name: core/heat_map
  version: 1
  summary: Show a matrix as colours, with their scale
  taxonomy: webir.view.viewer
  inputs: [{ name: x, dtype: [f32, f16, i32, u32, bool], shape: [H, W] }]
  outputs: [{ name: svg, type: bytes }]
  attrs: [{ name: title, type: string, default: "" }]
  where: ["H * W > 0"]
  effects: []

- name: core/image_plot
  version: 1
  summary: Show [H, W] or [H, W, C] as a picture, with black at `low` and white at `high`
  taxonomy: webir.view.viewer
  inputs: [{ name: x, dtype: [f32, f16, i32, u32, bool], shape: [H, W, "*C"] }]
  outputs: [{ name: png, type: bytes }]
  attrs:
    - { name: low, type: float, default: 0 }
    - { name: high, type: float, default: 1 }
  effects: []
