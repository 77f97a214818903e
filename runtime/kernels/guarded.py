"""Launches a kernel on NumPy arrays, and refuses one that misuses memory. Proofs run this way."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod

import numpy as np

from scellis.entities.calls.binding import Binding, View
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.schema.records import Op
from scellis.entities.wgsl.module import module_of
from scellis.runtime.abi import Shader
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.gpu import Buffer, Gpu, Span, padded
from scellis.runtime.kernels.launch import Launch, launch_of
from scellis.runtime.kernels.split import held_bytes
from scellis.runtime.rearrange import to_caller_layout
from scellis.runtime.tensors import Array, from_stored, to_stored
from scellis.runtime.walks import element_bytes
from scellis.runtime.wgsl.launch import Generated

GUARD_BYTES = 4096
SENTINEL = 0x7FED  # As 16 bits, and twice over as 32, this is a NaN that no arithmetic makes.

_DEFAULT_DISPATCH = (
    "with no `dispatch`, it gets one invocation along x for each output element; "
    "`dispatch: [batch]` gives a workgroup to each row"
)
_MEASURED = re.compile(r"\barrayLength\s*\([\s&]*(\w*)")


class Guarded:
    """Refuses a kernel that skips an output element, writes past one, or changes an input."""

    def __init__(
        self,
        gpu: Gpu,
        op: Op,
        shader: Shader | Generated,
        binding: Binding,
        arrays: Mapping[str, Array],
        file: str | None = None,
    ) -> None:
        self._gpu, self._views = gpu, binding.outputs
        self._launch = launch_of(gpu, op, shader, binding, file)
        self._start = self._launch.start if isinstance(self._launch, Launch) else {}
        self._given = {name: to_stored(arrays[name], v.dtype) for name, v in binding.inputs.items()}
        self._inputs = {name: gpu.upload(array) for name, array in self._given.items()}
        self._guard = 0 if _measures_an_output(shader.source) else GUARD_BYTES
        self._by_default = _dispatches_by_default(shader)

    def run(self, old: int = SENTINEL) -> dict[str, Array]:
        """What has no `start` holds the 16 bits `old` first. Only SENTINEL shows a skipped one."""
        outputs = {name: self._filled(name, view, old) for name, view in self._views.items()}
        if isinstance(self._launch, Launch):
            self._launch.dispatch(self._inputs, list(outputs.values()), self._guard, old)
        else:
            self._launch.dispatch(self._inputs, list(outputs.values()), self._guard)
        buffers = self._inputs | outputs
        held = dict(zip(buffers, _read_all(self._gpu, list(buffers.values())), strict=True))
        for name, view in self._views.items():
            self._check_output(name, view, held[name])
        for name, array in self._given.items():
            if held[name][: array.nbytes].tobytes() != array.tobytes():
                raise ScellisError.of("conformance", f"the kernel changed its input {name!r}")
        return {
            name: self._result(self._views[name], outputs[name], held[name]) for name in outputs
        }

    def unguarded(self) -> dict[str, Array]:
        """As a run launches it."""
        outputs = self._launch.record(self._inputs)
        return {
            name: from_stored(self._gpu, outputs[name], view.dtype, view.shape)
            for name, view in self._views.items()
        }

    def _filled(self, name: str, view: View, old: int) -> Buffer:
        halves = np.full((padded(held_bytes(view)) + GUARD_BYTES) // 2, SENTINEL, np.uint16)
        halves[: held_bytes(view) // 2] = 0 if name in self._start else old
        return self._gpu.upload(halves)

    def _check_output(self, name: str, view: View, held: Array) -> None:
        width, count = element_bytes(view), prod(view.shape)
        words = held.view(f"u{width}")
        untouched = words == np.full(width // 2, SENTINEL, np.uint16).view(words.dtype)
        copied = isinstance(self._start.get(name), str)
        end = padded(count * width) // width if copied else count  # A copy comes in whole words.
        if not untouched[end:].all():
            index = end + untouched[end:].argmin()
            message = f"the kernel wrote {name}[{index}], past the end of its {count} elements"
            raise ScellisError.of("conformance", message)
        if name not in self._start and untouched[:count].any():
            message = f"the kernel never wrote {name}[{untouched.argmax()}] of {count} elements"
            raise ScellisError.of("conformance", message, self._why_unwritten())

    def _why_unwritten(self) -> str | None:
        if isinstance(self._launch, Launch) and (groups := self._launch.empty_dispatch):
            return (
                f"its `dispatch` comes to {list(groups)} here, which is no workgroup; "
                "`/` rounds down, and `(batch + 63) / 64` rounds up"
            )
        return _DEFAULT_DISPATCH if self._by_default else None

    def _result(self, view: View, buffer: Buffer, held: Array) -> Array:
        if isinstance(self._launch, Launch) and not view.is_plain:
            moved = to_caller_layout(self._gpu, buffer, view)
            return from_stored(self._gpu, moved, view.dtype, view.shape)
        dtype = NUMPY_DTYPES[view.dtype]
        stored = held[: held_bytes(view)].view(np.uint32 if view.dtype == "bool" else dtype)
        return stored.astype(dtype, copy=False).reshape(view.shape)


def _dispatches_by_default(shader: Shader | Generated) -> bool:
    if not isinstance(shader, Shader) or shader.recipe.dispatch:
        return False
    return not shader.recipe.passes or not all(each.dispatch for each in shader.recipe.passes)


def _read_all(gpu: Gpu, buffers: Sequence[Buffer]) -> list[Array]:
    """The bytes of each. A read costs more than a small copy, so small buffers share one."""
    *starts, total = accumulate((each.size for each in buffers), initial=0)
    if total > min(MIB, gpu.limits.buffer):
        return [gpu.download(each, np.uint8, each.size) for each in buffers]
    joined = gpu.allocate(total)
    for start, each in zip(starts, buffers, strict=True):
        gpu.transfer(Span(each, 0, each.size), Span(joined, start, each.size))
    return np.split(gpu.download(joined, np.uint8, total), starts[1:])


@lru_cache(256)
def _measures_an_output(source: str) -> bool:
    """A guard zone would lie to a kernel that takes an output's bounds from `arrayLength`."""
    if "arrayLength" not in source:
        return False
    module = module_of(source)
    read_only = {each.name for each in module.of_kind("var") if ["read_write"] not in each.template}
    return not read_only.issuperset(_MEASURED.findall(module.code))
