"""A model's weights in the worker. Each is fetched when a step first needs it, and then stays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.model_records import WEIGHT_PREFIX
from scellis.entities.schema.signature import DType
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.host import Host
from scellis.runtime.tensors import Array, Cell, Tensor, to_stored
from scellis.runtime.values import as_tensor

if TYPE_CHECKING:
    from scellis.runtime.gpu import Buffer, Gpu

PIECE_BYTES = 4 * MIB
_PIECE = PIECE_BYTES // 4  # elements
_WORTH_A_WAIT = 1 << 16  # elements; fewer are left for the next read to send


@dataclass(eq=False)
class _Held:
    """On the host or on the device, never in both: on a software adapter they are one memory."""

    array: Array | None = None
    buffer: "Buffer" = None


# Models with the same file share its tensors, for as long as a closure of any is remembered.
_shared: "WeakValueDictionary[tuple[Gpu | None, str, str], _Held]" = WeakValueDictionary()


@dataclass(frozen=True)
class _Weight:
    _held: _Held
    _fetch: Callable[[int, int], Array]  # a start and a count
    _dtype: DType
    _count: int

    def on_host(self) -> Array:
        if self._held.array is not None:
            return self._held.array
        array = np.empty(self._count, NUMPY_DTYPES[self._dtype])
        for start, piece in self._pieces():
            array[start : start + len(piece)] = piece
        if self._held.buffer is None:
            self._held.array = array
        return array

    def on_device(self, gpu: "Gpu") -> "Buffer":
        if self._held.buffer is None:
            self._held.buffer, self._held.array = self._uploaded(gpu), None
        return self._held.buffer

    def _uploaded(self, gpu: "Gpu") -> "Buffer":
        """A write holds a copy of its bytes until the device has done it, so it waits often."""
        from scellis.runtime.gpu import Span

        if self._count < _WORTH_A_WAIT:
            return gpu.upload(to_stored(self.on_host(), self._dtype))
        width = 2 if self._dtype == "f16" else 4
        whole = gpu.allocate(self._count * width)
        for start, piece in self._pieces():
            part = gpu.upload(to_stored(piece, self._dtype))
            gpu.transfer(Span(part, 0, part.size), Span(whole, start * width, part.size))
            gpu.read(part, 4)
        return whole

    def _pieces(self) -> Iterator[tuple[int, Array]]:
        for start in range(0, self._count, _PIECE):
            if self._held.array is None:
                yield start, self._fetch(start, min(_PIECE, self._count - start))
            else:
                yield start, self._held.array[start : start + _PIECE]


def stored_weights(host: Host, gpu: "Gpu | None", model: str) -> dict[str, Tensor]:
    tensors = {}
    for name, dtype, shape, file in host.weights(model):
        held = _shared.setdefault((gpu, file, name), _Held())
        weight = _Weight(held, partial(host.elements, model, name), dtype, prod(shape))
        tensors[name] = Tensor(dtype, shape, Cell(source=weight))
    return tensors


def with_replaced(
    model: str, stored: Mapping[str, Tensor], inputs: Mapping[str, Any]
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights of one call, where an input `weights.NAME` stands in; and its other inputs."""
    weights, others = dict(stored), {}
    for key, value in inputs.items():
        if not key.startswith(WEIGHT_PREFIX):
            others[key] = value
        elif (name := key.removeprefix(WEIGHT_PREFIX)) in stored:
            weights[name] = _in_place_of(stored[name], value, f"the weight {name!r} of {model}")
        else:
            message = f"{model} has no weight {name!r:.80}"
            raise ScellisError.of("input", message, nearest(name, stored))
    return weights, others


def _in_place_of(stored: Tensor, value: Any, what: str) -> Tensor:
    if isinstance(value, np.ndarray):
        value = as_tensor(value, stored.dtype, what)
    if not isinstance(value, Tensor) or value.type != stored.type:
        raise ScellisError.of("input", f"{what} is {stored}, but was given {value!r:.60}")
    return value
