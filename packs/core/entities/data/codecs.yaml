- name: core/csv_decode
  version: 1
  summary: Read CSV of numbers as a table
  taxonomy: webir.data.codec
  inputs: [{ name: data, type: bytes }]
  outputs:
    - { name: table, dtype: [f32], shape: [{ name: R, max: 2147483647 }, { name: C, max: 2147483647 }] }
  attrs:
    - { name: delimiter, type: string, default: "," }
    - { name: skip, type: int, default: 0, range: [0, null] }
  effects: []
  encoder: core/csv_encode

- name: core/csv_encode
  version: 1
  summary: Write a table as CSV, each number in its shortest exact form
  taxonomy: webir.data.codec
  inputs: [{ name: table, dtype: [f32, f16, i32, u32, bool], shape: [R, C] }]
  outputs: [{ name: data, type: bytes }]
  attrs: [{ name: delimiter, type: string, default: "," }]
  effects: []

- name: core/npy_decode
  version: 1
  summary: Read a NumPy .npy file as a tensor
  taxonomy: webir.data.codec
  inputs: [{ name: data, type: bytes }]
  outputs: [{ name: x, dtype: [f32, f16, i32, u32, bool], shape: ["..."] }]
  effects: []
  encoder: core/npy_encode

- name: core/npy_encode
  version: 1
  summary: Write a tensor as a NumPy .npy file
  taxonomy: webir.data.codec
  inputs: [{ name: x, dtype: [f32, f16, i32, u32, bool], shape: ["..."] }]
  outputs: [{ name: data, type: bytes }]
  effects: []

- name: core/png_decode
  version: 1
  summary: Read a PNG as pixels from 0 to 1
  taxonomy: webir.data.codec
  inputs: [{ name: data, type: bytes }]
  outputs:
    - name: pixels
      dtype: [f32]
      shape: [{ name: H, max: 2147483647 }, { name: W, max: 2147483647 }, { name: C, max: 4 }]
  effects: []
  encoder: core/png_encode

- name: core/png_encode
  version: 1
  summary: Write pixels from 0 to 1 as a PNG with 8 bits for each channel
  taxonomy: webir.data.codec
  inputs: [{ name: pixels, dtype: [f32, f16], shape: [H, W, { name: C, max: 4 }] }]
  outputs: [{ name: data, type: bytes }]
  effects: []
