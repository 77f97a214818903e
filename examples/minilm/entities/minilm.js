const HEADS = 12;
const LAYER_PARTS = [
  "attention.self.query", "attention.self.key", "attention.self.value",
  "attention.output.dense", "attention.output.LayerNorm",
  "intermediate.dense", "output.dense", "output.LayerNorm",
];
const weightAndBias = (name) => [weights[`${name}.weight`], weights[`${name}.bias`]];

let x = ctx.call(
  "user/demo/embeddings",
  input_ids,
  weights["embeddings.word_embeddings.weight"],
  weights["embeddings.position_embeddings.weight"],
  weights["embeddings.token_type_embeddings.weight"],
  ...weightAndBias("embeddings.LayerNorm"),
);
const [sentences, tokens, features] = x.shape;

// Padding gets a score so low that no token attends to it.
const mask = ctx.tensor.cast(attention_mask, { dtype: "f32" });
const penalty = ctx.tensor.mul(ctx.tensor.sub(mask, 1), 1e9);
const keyBias = ctx.tensor.reshape(penalty, { shape: [sentences, 1, 1, tokens] });

const attention = { heads: HEADS, scale: 1 / Math.sqrt(features / HEADS) };
for (let layer = 0; `encoder.layer.${layer}.output.dense.weight` in weights; layer++) {
  const parts = LAYER_PARTS.flatMap((part) => weightAndBias(`encoder.layer.${layer}.${part}`));
  x = ctx.call("user/demo/encoder_layer", x, keyBias, ...parts, attention);
}
return ctx.call("user/demo/normalize", ctx.call("user/demo/mean_pool", x, mask));
