"""Runs a kernel for one call of an op. Runs and proofs both take this path."""

import re
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scellis.entities.binding import Binding, View
from scellis.entities.errors import ScellisError
from scellis.entities.records import Op
from scellis.runtime.abi import Shader, params_struct
from scellis.runtime.gpu import Buffer, Gpu, Pipeline, Span, padded
from scellis.runtime.rearrange import to_abi_layout, to_caller_layout
from scellis.runtime.split import Piece, split, stored_bytes
from scellis.runtime.tensors import from_stored, to_stored

GUARD_BYTES = 4096
SENTINEL = 0x7FED  # As 16 bits, and twice over as 32, this is a NaN that no arithmetic makes.

Array = NDArray[Any]


class Launch:
    """A kernel that is compiled and cut to size for one binding, to be recorded many times."""

    def __init__(
        self, gpu: Gpu, op: Op, shader: Shader, binding: Binding, file: str | None = None
    ) -> None:
        self._gpu, self._binding = gpu, binding
        self._pieces = split(gpu.limits, op, shader, binding)
        self._inputs = [port.name for port in op.inputs if port.is_tensor]
        self._code = shader.source + params_struct(op), len(self._inputs), len(op.outputs), file
        self._pipeline: Pipeline | None = None

    def record(self, inputs: Mapping[str, Buffer]) -> dict[str, Buffer]:
        """Inputs and outputs are in the caller's layout. Nothing runs until the device is read."""
        views = self._binding.outputs
        outputs = {name: self._gpu.allocate(_size(view)) for name, view in views.items()}
        self.dispatch(inputs, list(outputs.values()))
        return {name: to_caller_layout(self._gpu, outputs[name], views[name]) for name in views}

    def dispatch(
        self, inputs: Mapping[str, Buffer], outputs: Sequence[Buffer], guard: int = 0
    ) -> None:
        """Fill `outputs` in the ABI's layout, showing the kernel `guard` more bytes of each."""
        gpu, views = self._gpu, self._binding.inputs
        self._pipeline = self._pipeline or gpu.pipeline(*self._code)
        buffers = [
            to_abi_layout(gpu, inputs[name], views[name]) if name in views else gpu.allocate(0)
            for name in self._inputs
        ]
        for piece in self._pieces:
            extra = guard if piece is self._pieces[-1] else 0
            self._dispatch(self._pipeline, [*buffers, *outputs], piece, extra)

    def _dispatch(
        self, pipeline: Pipeline, buffers: list[Buffer], piece: Piece, extra: int
    ) -> None:
        gpu, inputs = self._gpu, len(self._inputs)
        wanted = [
            Span(buffer, offset, min(padded(size) + extra * (slot >= inputs), gpu.limits.binding))
            for slot, (buffer, (offset, size)) in enumerate(zip(buffers, piece.ranges, strict=True))
        ]
        # A range that starts where no binding may is worked on in a copy.
        bound = [gpu.copy(span) if span.offset % gpu.limits.alignment else span for span in wanted]
        gpu.dispatch(pipeline, bound, piece.params, piece.groups)
        for used, span in zip(bound[inputs:], wanted[inputs:], strict=True):
            if used is not span:
                gpu.copy(used, span)


def launch_arrays(
    gpu: Gpu,
    op: Op,
    shader: Shader,
    binding: Binding,
    arrays: Mapping[str, Array],
    *,
    guarded: bool = False,
    old: int = SENTINEL,
    file: str | None = None,
) -> dict[str, Array]:
    """NumPy in and out, in the caller's layout.

    `guarded` refuses a kernel that skips an output element, writes past one, or changes an input.
    It fills the outputs with the 16 bits `old` first; only SENTINEL shows a skipped element.
    """
    launch = Launch(gpu, op, shader, binding, file)
    given = {name: to_stored(arrays[name], view.dtype) for name, view in binding.inputs.items()}
    inputs = {name: gpu.upload(array) for name, array in given.items()}
    if guarded:
        guard = 0 if _measures_an_output(shader.source) else GUARD_BYTES
        outputs = _record_guarded(gpu, launch, binding, inputs, guard, old)
        for name, array in given.items():
            if gpu.download(inputs[name], array.dtype, array.size).tobytes() != array.tobytes():
                raise ScellisError.of("conformance", f"the kernel changed its input {name!r}")
    else:
        outputs = launch.record(inputs)
    return {
        name: from_stored(gpu, outputs[name], view.dtype, view.shape)
        for name, view in binding.outputs.items()
    }


def _measures_an_output(source: str) -> bool:
    """A guard zone would lie to a kernel that takes an output's bounds from `arrayLength`."""
    read_only = set(re.findall(r"var\s*<\s*storage\s*(?:,\s*read\s*)?>\s*(\w+)", source))
    return not read_only.issuperset(re.findall(r"\barrayLength\s*\(\s*&?\s*(\w*)", source))


def _record_guarded(
    gpu: Gpu, launch: Launch, binding: Binding, inputs: Mapping[str, Buffer], guard: int, old: int
) -> dict[str, Buffer]:
    outputs = {}
    for name, view in binding.outputs.items():
        halves = np.full((padded(_size(view)) + GUARD_BYTES) // 2, SENTINEL, np.uint16)
        halves[: _size(view) // 2] = old
        outputs[name] = gpu.upload(halves)
    launch.dispatch(inputs, list(outputs.values()), guard)
    for name, view in binding.outputs.items():
        width, count = stored_bytes(view, 1), prod(view.abi_shape)
        words = gpu.download(outputs[name], f"u{width}", outputs[name].size // width)
        untouched = words == np.full(width // 2, SENTINEL, np.uint16).view(words.dtype)
        if not untouched[count:].all():
            index = count + untouched[count:].argmin()
            message = f"the kernel wrote {name}[{index}], past the end of its {count} elements"
            raise ScellisError.of("conformance", message)
        if untouched[:count].any():
            message = f"the kernel never wrote {name}[{untouched.argmax()}] of {count} elements"
            raise ScellisError.of("conformance", message)
    return {name: to_caller_layout(gpu, outputs[name], binding.outputs[name]) for name in outputs}


def _size(view: View) -> int:
    return stored_bytes(view, prod(view.abi_shape))
