name: core/take_along_axis_backward
version: 1
summary: The gradient of take_along_axis
taxonomy: webir.block.composite
inputs:
  - { name: x, dtype: [f32, f16], shape: ["*S"] }
  - { name: indices, dtype: [i32], shape: ["*I"] }
  - { name: grad_out, dtype: [f32, f16], shape: ["*O"] }
outputs:
  - { name: grad_x, dtype: [f32, f16], shape: ["*G"] }
attrs:
  - { name: axis, type: int, default: -1 }
let:
  N: "S[axis]"
  G: "put(O, axis, N)"
effects: []
graph:
  - { id: spread, call: broadcast_to, inputs: [indices], attrs: { shape: $O } }
  - { id: grad_x, call: add_along_axis, inputs: [spread, grad_out], attrs: { size: $N, axis: $axis } }
