name: core/max_pool2d
version: 1
summary: The largest element of each window over the last two axes
taxonomy: webir.op.stencil
let:
  room_H: "H + pads[0] + pads[2] - dilations[0] * (kernel_shape[0] - 1) - 1"
  room_W: "W + pads[1] + pads[3] - dilations[1] * (kernel_shape[1] - 1) - 1"
  OH: "where(ceil_mode, min(room_H + strides[0], H + pads[0]) - 1, room_H) / strides[0] + 1"
  OW: "where(ceil_mode, min(room_W + strides[1], W + pads[1]) - 1, room_W) / strides[1] + 1"
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", H, W] }
outputs:
  - { name: out, dtype: [f32, f16], shape: ["...", OH, OW] }
attrs:
  - { name: kernel_shape, type: ints, length: 2, range: [1, null] }
  - { name: strides, type: ints, length: 2, default: [1, 1], range: [1, null] }
  - { name: pads, type: ints, length: 4, default: [0, 0, 0, 0], range: [0, null] }
  - { name: dilations, type: ints, length: 2, default: [1, 1], range: [1, null] }
  - { name: ceil_mode, type: bool, default: false }
where: ["OH > 0", "OW > 0"]
tolerance: { class: exact }
determinism: { debug: deterministic, prod: deterministic, fast: deterministic }
gradients: { kind: graph, block: core/max_pool2d_backward }
