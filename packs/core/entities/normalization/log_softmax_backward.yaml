name: core/log_softmax_backward
version: 1
summary: The gradient of log_softmax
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
  - { id: total, call: sum, inputs: [grad_out], attrs: { axis: $axis, keepdims: true } }
  - { id: shares, call: mul, inputs: [y, total] }
  - { id: grad_x, call: sub, inputs: [grad_out, shares] }
