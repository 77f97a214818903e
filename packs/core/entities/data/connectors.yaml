- name: core/fetch_url
  version: 1
  summary: The bytes that a GET of a URL answers with
  taxonomy: webir.data.connector
  inputs: [{ name: url, type: string }]
  outputs: [{ name: data, type: bytes }]
  effects: [net]

- name: core/read_file
  version: 1
  summary: The bytes of a file
  taxonomy: webir.data.connector
  inputs: [{ name: path, type: string }]
  outputs: [{ name: data, type: bytes }]
  effects: [fs.read]

- name: core/write_file
  version: 1
  summary: Replace a file with these bytes, and give their count
  taxonomy: webir.data.connector
  inputs: [{ name: path, type: string }, { name: data, type: bytes }]
  outputs: [{ name: size, type: int }]
  effects: [fs.write]
