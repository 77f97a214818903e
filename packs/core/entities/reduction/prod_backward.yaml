name: core/prod_backward
version: 1
summary: The gradient of prod
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
  - { name: grad_out, dtype: [f32, f16], shape: ["...", { axis: axis, keep: keepdims }] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["...", { name: N, axis: axis }] }
attrs:
  - { name: axis, type: axes, default: null }
  - { name: keepdims, type: bool, default: false }
effects: []
graph:
  # The product of the other elements. Zeros are counted apart, since they can't be divided out.
  - { id: is_zero, call: equal, inputs: [x, 0] }
  - { id: own_zeros, call: where, inputs: [is_zero, 1, 0] }
  - { id: zeros, call: sum, inputs: [own_zeros], attrs: { axis: $axis, keepdims: true } }
  - { id: no_other_zero, call: equal, inputs: [zeros, own_zeros] }
  - { id: factors, call: where, inputs: [is_zero, 1, x] }
  - { id: product, call: prod, inputs: [factors], attrs: { axis: $axis, keepdims: true } }
  - { id: quotient, call: div, inputs: [product, factors] }
  - { id: others, call: where, inputs: [no_other_zero, quotient, 0] }
  - { id: each, call: spread, inputs: [x, grad_out], attrs: { axis: $axis, keepdims: $keepdims } }
  - { id: grad_x, call: mul, inputs: [each, others] }
