"""examples/minilm as a formula, step for step, with its weights and a batch."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "minilm"
WEIGHTS = EXAMPLE / "entities" / "minilm.safetensors"
SENTENCES, TOKENS = 4, 32
_WORDS, _FEATURES, _HEADS, _LAYERS = 30522, 384, 12, 6


def weights() -> dict[str, Any]:
    return load_file(WEIGHTS)


def inputs(seed: int) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    lengths = random.integers(TOKENS // 2, TOKENS, (SENTENCES, 1), endpoint=True)
    mask = (np.arange(TOKENS) < lengths).astype(np.int32)
    ids = random.integers(_WORDS, size=mask.shape, dtype=np.int32)
    return {"input_ids": ids * mask, "attention_mask": mask}


def formula(ops: Any, input_ids: Any, attention_mask: Any, **held: Any) -> Any:
    def linear(x: Any, name: str) -> Any:
        return x @ held[f"{name}.weight"] + held[f"{name}.bias"]

    def norm(x: Any, name: str) -> Any:
        scale, bias = (held[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return ops.layer_norm(x, scale, bias, 1e-12)

    def heads(x: Any, name: str, order: tuple[int, ...]) -> Any:
        return ops.permute(linear(x, name).reshape((SENTENCES, TOKENS, _HEADS, -1)), order)

    words, positions, segments = (
        held[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
    )
    place = ops.first(positions, TOKENS) + ops.first(segments, 1)
    x = norm(ops.gather(words, input_ids) + place, "embeddings")
    mask = ops.as_float(attention_mask)
    key_bias = ((mask - 1.0) * 1e9).reshape((SENTENCES, 1, 1, TOKENS))
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        queries = heads(x, f"{layer}.attention.self.query", (0, 2, 1, 3))
        keys = heads(x, f"{layer}.attention.self.key", (0, 2, 3, 1))
        values = heads(x, f"{layer}.attention.self.value", (0, 2, 1, 3))
        shares = ops.softmax(queries @ keys * math.sqrt(_HEADS / _FEATURES) + key_bias)
        mixed = ops.permute(shares @ values, (0, 2, 1, 3)).reshape((SENTENCES, TOKENS, _FEATURES))
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        active = ops.gelu(linear(x, f"{layer}.intermediate.dense"))
        x = norm(x + linear(active, f"{layer}.output.dense"), f"{layer}.output")
    total = (mask.reshape((SENTENCES, 1, TOKENS)) @ x).reshape((SENTENCES, _FEATURES))
    mean = total / ops.row_sums(mask).reshape((SENTENCES, 1))
    return mean / ops.sqrt(ops.row_sums(mean * mean)).reshape((SENTENCES, 1))
