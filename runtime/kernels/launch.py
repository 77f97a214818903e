"""Runs a kernel for one call of an op. Runs and proofs both take this path."""

from collections.abc import Mapping, Sequence

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.schema.records import Op
from scellis.runtime.abi import Shader
from scellis.runtime.gpu import Buffer, Gpu, Span, padded
from scellis.runtime.kernels.feeds import Feed
from scellis.runtime.kernels.passes import Groups, Passes
from scellis.runtime.kernels.split import Piece, held_bytes, split
from scellis.runtime.rearrange import to_caller_layout
from scellis.runtime.webgpu.workgroups import zeroing
from scellis.runtime.wgsl.launch import Generated, GeneratedLaunch


class Launch:
    """An authored kernel that is cut to size for one binding, to be recorded many times."""

    def __init__(
        self, gpu: Gpu, op: Op, shader: Shader, binding: Binding, file: str | None = None
    ) -> None:
        self._gpu, self._binding, self.start = gpu, binding, shader.recipe.start
        self._pieces = split(gpu.limits, op, Passes(op, shader, binding, file), binding)
        used = {each for run in self._pieces[0].work.runs for each in run.bound}
        self._read = [port.name for port in op.inputs if port.name in used]
        self._copies = {name: of for name, of in self.start.items() if isinstance(of, str)}

    @property
    def empty_dispatch(self) -> Groups | None:
        """The first that has no workgroup, if any."""
        groups = (run.groups for piece in self._pieces for run in piece.work.runs)
        return next((each for each in groups if 0 in each), None)

    def record(self, inputs: Mapping[str, Buffer]) -> dict[str, Buffer]:
        """Inputs and outputs are in the caller's layout. Nothing runs until the device is read."""
        views = self._binding.outputs
        outputs = {name: self._gpu.allocate(held_bytes(view)) for name, view in views.items()}
        self.dispatch(inputs, list(outputs.values()))
        return {name: to_caller_layout(self._gpu, outputs[name], views[name]) for name in views}

    def dispatch(
        self, inputs: Mapping[str, Buffer], outputs: Sequence[Buffer], guard: int = 0, old: int = 0
    ) -> None:
        """Fill `outputs` in the ABI's layout, showing the kernel `guard` more bytes of each.

        Scratch that has no `start` holds the 16 bits `old` throughout.
        """
        gpu, views = self._gpu, self._binding.inputs
        feeds = {name: Feed(gpu, inputs[name], view) for name, view in views.items()}
        named = dict(zip(self._binding.outputs, outputs, strict=True))
        for piece in self._pieces:
            extra = guard if piece is self._pieces[-1] else 0
            wanted = {name: self._part(named[name], *piece.ranges[name], extra) for name in named}
            spans = self._given(piece, feeds, old) | wanted
            for name, of in self._copies.items():
                source = feeds[of].span(*piece.ranges[of])
                size = min(source.size, spans[name].size)
                gpu.transfer(source._replace(size=size), spans[name]._replace(size=size))
            # A range that starts where no binding may is worked on in a copy.
            moved = {n: gpu.copy(e) for n, e in wanted.items() if e.offset % gpu.limits.alignment}
            self._run(piece, spans | moved)
            for name, span in moved.items():
                gpu.transfer(span, wanted[name])

    def _part(self, buffer: Buffer, offset: int, size: int, extra: int) -> Span:
        return Span(buffer, offset, min(padded(size) + extra, self._gpu.limits.binding))

    def _given(self, piece: Piece, feeds: Mapping[str, Feed], old: int) -> dict[str, Span]:
        gpu, spans = self._gpu, {}
        for name in self._read:
            absent = name not in feeds
            spans[name] = (
                Span(gpu.allocate(0), 0, 4) if absent else feeds[name].span(*piece.ranges[name])
            )
        for name, size in piece.work.scratch.items():
            stale = old and name not in self.start
            buffer = gpu.upload(np.full(size // 2, old, np.uint16)) if stale else gpu.allocate(size)
            spans[name] = Span(buffer, 0, size)
        return spans

    def _run(self, piece: Piece, spans: Mapping[str, Span]) -> None:
        for program, bound, groups in piece.work.runs:
            resources = [spans[each] if isinstance(each, str) else each for each in bound]
            self._gpu.run(self._gpu.compiled(zeroing(program)), resources, groups)


def launch_of(
    gpu: Gpu, op: Op, shader: Shader | Generated, binding: Binding, file: str | None = None
) -> Launch | GeneratedLaunch:
    if isinstance(shader, Generated):
        return GeneratedLaunch(gpu, shader, binding)
    return Launch(gpu, op, shader, binding, file)
