"""tinygrad's WebGPU back end, on Dawn, with its JIT."""

import os
import platform
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.kernels.rows import Arrays, Row
from benchmarks.kernels.side import HOST, RESIDENT, Way

# tinygrad reads both as it is imported, and finds dawn-python's library by itself only on Windows.
_DAWN = f"libwebgpu_dawn_{platform.machine()}.{'dylib' if sys.platform == 'darwin' else 'so'}"
os.environ["WEBGPU_PATH"] = str(Path(sysconfig.get_path("purelib"), "pydawn", "lib", _DAWN))
os.environ["DEV"] = "WEBGPU"

from tinygrad import Device, Tensor, TinyJit  # noqa: E402


class Ops:
    relu, tanh, sqrt, quick_gelu, softmax, permute, as_float, gather = map(
        staticmethod,
        (
            *(Tensor.relu, Tensor.tanh, Tensor.sqrt, Tensor.quick_gelu, Tensor.softmax),
            *(Tensor.permute, Tensor.float, Tensor.__getitem__),
        ),
    )

    def gelu(self, x: Any) -> Any:
        return x.gelu(approximate="none")

    def row_sums(self, x: Any) -> Any:
        return x.sum(-1)

    def layer_norm(self, x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
        return x.layernorm(eps=epsilon) * scale + bias

    def first(self, x: Any, count: int) -> Any:
        return x[:count]


def version() -> str:
    return f"{metadata.version('tinygrad')}, BEAM={os.environ.get('BEAM', '0')}"


def _uploaded(arrays: Arrays) -> Arrays:
    return {name: Tensor(x).realize() for name, x in arrays.items()}


def ways(row: Row, inputs: Arrays) -> dict[str, Way]:
    weights, held = _uploaded(row.weights()), _uploaded(inputs)
    jitted = TinyJit(lambda **given: row.formula(Ops(), **given, **weights).realize())

    def resident() -> Any:
        result = jitted(**held)
        Device["WEBGPU"].synchronize()
        return result

    return {
        HOST: Way(lambda: jitted(**_uploaded(inputs)).numpy()),
        RESIDENT: Way(resident, Tensor.numpy),
    }
