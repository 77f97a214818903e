"""NumPy: in float32 for scale, and in float64 as the truth."""

import math
from typing import Any

import numpy as np

from benchmarks.kernels.rows import Arrays, Row
from benchmarks.kernels.side import HOST, Way


class Ops:
    tanh, sqrt, permute = np.tanh, np.sqrt, staticmethod(np.transpose)

    def __init__(self, dtype: type) -> None:
        self._dtype = dtype

    def as_float(self, x: Any) -> Any:
        return x.astype(self._dtype)

    def relu(self, x: Any) -> Any:
        return np.maximum(x, 0)

    def quick_gelu(self, x: Any) -> Any:
        return x / (1 + np.exp(-1.702 * x))

    def gelu(self, x: Any) -> Any:
        """NumPy has no erf, so this one calls Python for each element."""
        return x * (1 + self.as_float(np.frompyfunc(math.erf, 1, 1)(x / math.sqrt(2)))) / 2

    def row_sums(self, x: Any) -> Any:
        return x.sum(-1)

    def softmax(self, x: Any) -> Any:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def layer_norm(self, x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        variance = np.square(centred).mean(-1, keepdims=True)
        return centred / np.sqrt(variance + epsilon) * scale + bias

    def first(self, x: Any, count: int) -> Any:
        return x[:count]

    def gather(self, x: Any, indices: Any) -> Any:
        return x[indices]


def truth(row: Row, inputs: Arrays) -> Any:
    given = inputs | row.weights()
    wide = {name: x.astype(np.float64) for name, x in given.items() if x.dtype.kind == "f"}
    return row.formula(Ops(np.float64), **given | wide)


def version() -> str:
    return np.__version__


def ways(row: Row, inputs: Arrays) -> dict[str, Way]:
    ops, given = Ops(np.float32), inputs | row.weights()
    return {HOST: Way(lambda: row.formula(ops, **given))}
