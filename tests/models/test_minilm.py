"""The entities of examples/minilm, with two small layers of random weights, against NumPy."""

import math
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "minilm" / "entities"
H, HEADS, INNER, LAYERS = 384, 12, 8, 2
PARTS = {
    **{f"attention.self.{name}": (H, H) for name in ("query", "key", "value")},
    "attention.output.dense": (H, H),
    "attention.output.LayerNorm": (H,),
    "intermediate.dense": (H, INNER),
    "output.dense": (INNER, H),
    "output.LayerNorm": (H,),
}


def random_weights():
    parts = {f"encoder.layer.{i}.{name}": PARTS[name] for i in range(LAYERS) for name in PARTS}
    shapes = {
        f"embeddings.{n}_embeddings.weight": (9, H) for n in ("word", "position", "token_type")
    }
    for name, shape in (parts | {"embeddings.LayerNorm": (H,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    random = np.random.default_rng(0)
    return {
        name: random.normal("Norm.weight" in name, 0.07, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def by_numpy(weights, ids):
    """One sentence, which so needs no padding."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        even = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return even * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids].astype(np.float64)
    x += weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        q, k, v = (
            linear(x, f"{layer}.attention.self.{name}").reshape(len(ids), HEADS, -1)
            for name in ("query", "key", "value")
        )
        scores = np.exp(np.einsum("shd,thd->hst", q, k) / math.sqrt(H / HEADS))
        mixed = np.einsum("hst,thd->shd", scores / scores.sum(-1, keepdims=True), v).reshape(-1, H)
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        up = linear(x, f"{layer}.intermediate.dense")
        active = up * (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2
        x = norm(x + linear(active, f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(0) / np.linalg.norm(x.mean(0))


def test_a_padded_batch_matches_each_sentence_alone(bench):
    for name in ("layers.yaml", "minilm.yaml", "minilm.js"):
        shutil.copy(EXAMPLE / name, bench.entities)
    save_file(weights := random_weights(), bench.entities / "minilm.safetensors")
    ids = np.array([[1, 5, 8, 3, 2], [1, 7, 2, 0, 0]])
    found = bench.workspace.run("user/demo/minilm", input_ids=ids, attention_mask=np.sign(ids))
    expected = [by_numpy(weights, row[row > 0]) for row in ids]
    np.testing.assert_allclose(found, expected, atol=1e-6)
