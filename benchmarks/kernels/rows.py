"""The work: each row's inputs, its entity in Scellis, and its formula for everyone else.

A formula is written once, over `ops`: NumPy's, tinygrad's, or one that builds an ONNX graph.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from benchmarks.kernels import minilm

Arrays = dict[str, Any]
PEERS = ("onnxruntime", "tinygrad")


@dataclass(frozen=True)
class Row:
    title: str
    ref: str
    inputs: Callable[[int], Arrays]  # from a seed
    formula: Callable[..., Any]
    target: float  # the least that the faster rival's time over ours should be
    attrs: dict[str, Any] = field(default_factory=dict)
    weights: Callable[[], Arrays] = dict  # which stay on the device, on every side
    rivals: tuple[str, ...] = PEERS


def _normal(**shapes: tuple[int, ...]) -> Callable[[int], Arrays]:
    def inputs(seed: int) -> Arrays:
        draw = partial(np.random.default_rng(seed).standard_normal, dtype=np.float32)
        return {name: draw(shape) for name, shape in shapes.items()}

    return inputs


def _chain(ops: Any, x: Any, y: Any) -> Any:
    return ops.relu(ops.tanh(ops.quick_gelu(x * 1.5 + y) - 0.25) * x) + y


def _along_rows(name: str, rows: int, columns: int) -> dict[str, Row]:
    size, x = f"{rows:,} by {columns:,}", _normal(x=(rows, columns))
    affine = _normal(x=(rows, columns), scale=(columns,), bias=(columns,))
    return {
        f"softmax-{name}": Row(f"softmax, {size}", "softmax", x, lambda ops, x: ops.softmax(x), 2),
        f"norm-{name}": Row(
            f"layer norm, {size}",
            "layer_norm",
            affine,
            lambda ops, x, scale, bias: ops.layer_norm(x, scale, bias, 1e-5),
            2,
        ),
        f"sum-{name}": Row(
            f"row sums, {size}", "sum", x, lambda ops, x: ops.row_sums(x), 2, {"axis": -1}
        ),
    }


def _matmul(m: int, k: int, n: int) -> Row:
    title = f"matmul, {m:,} by {k:,} by {n:,}"
    return Row(title, "matmul", _normal(a=(m, k), b=(k, n)), lambda _, a, b: a @ b, 1.5)


ROWS = {
    "chain": Row(
        "8 elementwise ops, 4M values",
        "user/demo/chain",
        _normal(x=(1 << 22,), y=(1 << 22,)),
        _chain,
        2,
    ),
    **_along_rows("square", 1024, 1024),
    **_along_rows("wide", 64, 65536),
    "matmul-512": _matmul(512, 512, 512),
    "matmul-odd": _matmul(257, 1031, 383),
    "matmul-flat": _matmul(33, 1537, 2050),
    "minilm": Row(
        f"MiniLM, {minilm.SENTENCES} sentences of {minilm.TOKENS} tokens",
        "user/demo/minilm",
        minilm.inputs,
        minilm.formula,
        1,
        weights=minilm.weights,
    ),
    "small": Row(
        "one small op: relu, 256 values",
        "relu",
        _normal(x=(256,)),
        lambda ops, x: ops.relu(x),
        0.5,
        rivals=("wgpu",),
    ),
}
