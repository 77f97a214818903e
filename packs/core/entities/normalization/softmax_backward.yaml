name: core/softmax_backward
version: 1
summary: The gradient of softmax
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: int, default: -1 }
effects: []
graph:
  - { id: y, call: softmax, inputs: [x], attrs: { axis: $axis } }
  - { id: weighted, call: mul, inputs: [grad_out, y] }
  - { id: total, call: sum, inputs: [weighted], attrs: { axis: $axis, keepdims: true } }
  - { id: centred, call: sub, inputs: [grad_out, total] }
  - { id: grad_x, call: mul, inputs: [y, centred] }
