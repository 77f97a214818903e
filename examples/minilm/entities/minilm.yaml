name: user/demo/minilm
version: 1
summary: Embed sentences in 384 dimensions with all-MiniLM-L6-v2
description: >-
  The weights are those of sentence-transformers/all-MiniLM-L6-v2, by the Sentence Transformers
  project, under the Apache License 2.0. The matrices of the linear layers are transposed, and the
  pooler is left out. The inputs are what that model's tokenizer gives.
taxonomy: webir.data.model
inputs:
  - { name: input_ids, dtype: [i32], shape: [B, S] }
  - { name: attention_mask, dtype: [i32], shape: [B, S] }
outputs: [{ name: embeddings, dtype: [f32], shape: [B, 384] }]
effects: []
weights: minilm.safetensors # download.py writes it
