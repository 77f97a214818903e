"""Runs a generated kernel for one call. Runs and proofs both take this path."""

from collections.abc import Mapping, Sequence
from math import prod

from msgspec.structs import replace

from scellis.entities.calls.binding import Binding, TensorType, View, bind
from scellis.entities.errors import ScellisError
from scellis.runtime.gpu import Buffer, Gpu, Span, padded
from scellis.runtime.rearrange import to_abi_layout, to_caller_layout
from scellis.runtime.walks import element_bytes, strided
from scellis.runtime.wgsl.pieces import Generated, pieces, too_large

__all__ = ["Generated", "GeneratedLaunch"]


class GeneratedLaunch:
    """Inputs and outputs are in the caller's layout. Nothing runs until the device is read."""

    def __init__(self, gpu: Gpu, kernel: Generated, binding: Binding) -> None:
        self._gpu, self._kernel, self._binding = gpu, kernel, binding
        views = binding.inputs | binding.outputs
        if any(0 in view.abi_shape for view in views.values()):
            raise ScellisError.of("input", "an empty tensor never reaches a kernel")
        if (most := max(map(_size, views.values()))) > gpu.limits.buffer:
            raise too_large(f"a tensor of {most:,} bytes", gpu.limits.buffer)
        # These are worked on in a copy whose axes are in the order of the signature.
        self._moved = {
            name: _unspread(view) for name, view in views.items() if self._must_move(view)
        }
        bound = views | {name: _in_order(views[name]) for name in self._moved}
        self._pieces = list(pieces(gpu.limits, kernel, binding, bound))
        formula = kernel.reference.formula
        # A float's remainder is a long division, whose rounds add up in a reduction.
        self._unvetted = bool(formula.loops) and any(
            node.op in {"%", "//"} and node.kind == "float" for node in formula.nodes
        )

    def largest_piece(self) -> Binding:
        """The call with as much of "..." as one dispatch takes, which is what needs a proof."""
        binding, rows = self._binding, max(piece.rows for piece in self._pieces)
        if rows == prod(binding.batch):
            return binding
        types = {name: _with_rows(view, rows) for name, view in binding.inputs.items()}
        return bind(self._kernel.reference.op, types, binding.attrs)

    def record(self, inputs: Mapping[str, Buffer]) -> dict[str, Buffer]:
        views = self._binding.outputs
        outputs = {name: self._gpu.allocate(_size(view)) for name, view in views.items()}
        self._run(inputs, outputs, 0)
        return {name: self._moved_back(name, buffer) for name, buffer in outputs.items()}

    def dispatch(
        self, inputs: Mapping[str, Buffer], outputs: Sequence[Buffer], guard: int = 0
    ) -> None:
        """Fill `outputs`, showing the kernel `guard` more bytes of each."""
        named = dict(zip(self._binding.outputs, outputs, strict=True))
        self._run(inputs, named, guard)
        for name in named.keys() & self._moved.keys():
            filled = self._gpu.copy(Span(named[name], 0, padded(_size(self._moved[name]))))
            to_caller_layout(self._gpu, filled.buffer, self._moved[name], named[name])

    def _run(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer], guard: int) -> None:
        gpu, op = self._gpu, self._kernel.reference.op
        pipeline = gpu.pipeline(
            self._kernel.source, len(op.inputs), len(op.outputs), self._unvetted
        )
        buffers = {
            name: to_abi_layout(gpu, each, self._moved[name]) if name in self._moved else each
            for name, each in inputs.items()
        } | dict(outputs)
        for piece in self._pieces:
            spans = []
            for port in (*op.inputs, *op.outputs):
                offset, size = piece.windows.get(port.name, (0, 4))  # An absent one keeps its slot.
                if port.name in outputs and piece is self._pieces[-1]:
                    size = min(size + guard, gpu.limits.binding)
                buffer = buffers[port.name] if port.name in buffers else gpu.allocate(0)
                spans.append(Span(buffer, offset, size))
            gpu.dispatch(pipeline, spans, piece.work, piece.groups)

    def _moved_back(self, name: str, buffer: Buffer) -> Buffer:
        view = self._moved.get(name)
        return to_caller_layout(self._gpu, buffer, view) if view else buffer

    def _must_move(self, view: View) -> bool:
        """One row of a large tensor whose axes are out of order could span more than a binding."""
        scattered = _size(view) > self._gpu.limits.binding and not _unspread(view).is_plain
        return scattered or strided(view) is None


def _size(view: View) -> int:
    return prod(view.shape) * element_bytes(view)


def _with_rows(view: View, rows: int) -> TensorType:
    shape, axes = list(view.shape), view.permutation[: len(view.own_batch)]
    if prod(view.own_batch) > 1:
        for axis in axes:
            shape[axis] = rows if axis == axes[-1] else 1
    return TensorType(view.dtype, tuple(shape))


def _unspread(view: View) -> View:
    return replace(view, batch=view.own_batch)


def _in_order(view: View) -> View:
    return replace(view, shape=view.own_shape, permutation=tuple(range(len(view.own_shape))))
