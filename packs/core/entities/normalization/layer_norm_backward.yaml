name: core/layer_norm_backward
version: 1
summary: The gradient of layer_norm
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: scale, dtype: [f32, f16], shape: [N], optional: true }
  - { name: bias, dtype: [f32, f16], shape: [N], optional: true }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: grad_scale, dtype: [f32, f16], shape: ["...", N] }
  - { name: grad_bias, dtype: [f32, f16], shape: ["...", N] }
attrs:
  - { name: axis, type: axes, default: -1 }
  - { name: epsilon, type: float, default: 1e-5, range: [0, null] }
effects: []
graph:
  - { id: grad_x, call: norm_gradient, inputs: [x, scale, grad_out], attrs: { axis: $axis, epsilon: $epsilon } }
  - { id: unit, call: layer_norm, inputs: [x], attrs: { axis: $axis, epsilon: $epsilon } }
  - { id: weighted, call: mul, inputs: [grad_out, unit] }
  - { id: grad_scale, call: axes_last, inputs: [weighted], attrs: { axis: $axis } }
  - { id: grad_bias, call: axes_last, inputs: [grad_out], attrs: { axis: $axis } }
