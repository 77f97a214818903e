"""The built-in back end: wgpu, whose dispatches wait for a read."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import wgpu

from scellis.entities.errors import Place, ScellisError
from scellis.entities.limits import MIB
from scellis.runtime.devices import PLAIN_DTYPES, Limits
from scellis.runtime.gpu import Adapter, Buffer, Bytes, Gpu, Span

# The WebGPU features that kernels may use. wgpu's own extensions stay off, so that a kernel
# which is proven here is portable WGSL.
_FEATURES = ("shader-f16", "subgroup", "subgroups")
_KINDS_BEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_UNIFORM = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
# Recorded work holds its buffers, so a long batch is waited for after this much, or 1,024 buffers.
_BYTES_IN_FLIGHT = 256 * MIB


class _Pipeline(NamedTuple):
    compiled: Any
    layout: Any


def adapters() -> Iterator[Adapter]:
    for adapter in sorted(wgpu.gpu.enumerate_adapters_sync(), key=_rank):
        info, limits = adapter.info, adapter.limits
        if not limits["max-compute-workgroups-per-dimension"]:
            continue  # An old OpenGL has no compute shaders.
        features = tuple(name for name in _FEATURES if name in adapter.features)
        yield Adapter(
            name=info["device"],
            driver=info["description"],
            dtypes=(*PLAIN_DTYPES, "f16") if "shader-f16" in features else PLAIN_DTYPES,
            limits=Limits(
                limits["max-compute-workgroups-per-dimension"],
                limits["max-storage-buffer-binding-size"],
                limits["max-buffer-size"],
                limits["min-storage-buffer-offset-alignment"],
            ),
            open=partial(WebGpu, adapter, features),
            features=features,
            api=info["backend_type"].lower(),
        )


def _rank(adapter: Any) -> tuple[int, bool]:
    kind = adapter.info["adapter_type"]
    known = kind if kind in _KINDS_BEST_FIRST else "Unknown"
    return _KINDS_BEST_FIRST.index(known), adapter.info["backend_type"].startswith("OpenGL")


class WebGpu(Gpu):
    def __init__(self, adapter: Any, features: Sequence[str], limits: Limits) -> None:
        super().__init__(limits)
        # Asked for no limits, wgpu gives the device the adapter's own.
        self._device = adapter.request_device_sync(required_features=features)
        self._encoder: Any = None
        self._pass: Any = None
        self._in_flight = 0
        self._uniform = lru_cache(1024)(self._new_uniform)

    def create(self, size: int) -> Buffer:
        if self._in_flight > _BYTES_IN_FLIGHT:
            self.read(self._device.create_buffer(size=4, usage=_STORAGE), 4)
        self._in_flight += max(size, _BYTES_IN_FLIGHT // 1024)
        try:
            return self._device.create_buffer(size=size, usage=_STORAGE)
        except wgpu.GPUError:
            message = f"the device has no room for a tensor of {size:,} bytes"
            raise ScellisError.of("limit", message, "work on smaller tensors") from None

    def write(self, buffer: Buffer, data: Bytes) -> None:
        self._device.queue.write_buffer(buffer, 0, data)

    def read(self, buffer: Buffer, size: int) -> Bytes:
        self._submit()
        self._in_flight = 0
        data: Bytes = self._device.queue.read_buffer(buffer, 0, size)
        return data

    def dispatch(
        self, pipeline: _Pipeline, spans: Sequence[Span], params: bytes, groups: Sequence[int]
    ) -> None:
        entries = [
            {"binding": slot, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for slot, (buffer, offset, size) in enumerate([*spans, self._uniform(params)])
        ]
        group = self._device.create_bind_group(layout=pipeline.layout, entries=entries)
        if self._pass is None:
            self._pass = self._commands().begin_compute_pass()
        self._pass.set_pipeline(pipeline.compiled)
        self._pass.set_bind_group(0, group)
        self._pass.dispatch_workgroups(*groups)

    def transfer(self, source: Span, target: Span) -> None:
        self._end_pass()
        self._commands().copy_buffer_to_buffer(*source[:2], *target)

    def _submit(self) -> None:
        try:
            self._end_pass()
            if self._encoder is not None:
                self._device.queue.submit([self._encoder.finish()])
        except wgpu.GPUError as error:
            raise _refusal("the device refused a dispatch", error, None) from None
        finally:
            self.discard()

    def discard(self) -> None:
        self._encoder = self._pass = None

    def _end_pass(self) -> None:
        if self._pass is not None:
            self._pass.end()
            self._pass = None

    def _commands(self) -> Any:
        if self._encoder is None:
            self._encoder = self._device.create_command_encoder()
        return self._encoder

    def _new_uniform(self, params: bytes) -> Span:
        size = -(-len(params) // 16) * 16
        buffer = self._device.create_buffer(size=size, usage=_UNIFORM)
        self._device.queue.write_buffer(buffer, 0, params.ljust(size, b"\0"))
        return Span(buffer, 0, size)

    def compile(self, source: str, inputs: int, outputs: int, file: str | None = None) -> _Pipeline:
        # The layout is explicit, because an automatic one drops the bindings that go unused.
        kinds = ["read-only-storage"] * inputs + ["storage"] * outputs + ["uniform"]
        entries = [
            {"binding": slot, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
            for slot, kind in enumerate(kinds)
        ]
        try:
            module = self._device.create_shader_module(code=source)
        except wgpu.GPUError as error:
            raise _refusal("the kernel doesn't compile", error, file) from None
        try:
            layout = self._device.create_bind_group_layout(entries=entries)
            compiled = self._device.create_compute_pipeline(
                layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": module, "entry_point": "main"},
            )
        except wgpu.GPUError as error:
            hint = (
                f"`main` must bind, in group 0: {inputs} input(s) as <storage, read>, "
                f"then {outputs} output(s) as <storage, read_write>, then Params as <uniform>"
            )
            raise _refusal("the kernel doesn't fit the ABI", error, file, hint) from None
        return _Pipeline(compiled, layout)


def _refusal(
    what: str, error: Exception, file: str | None, hint: str | None = None
) -> ScellisError:
    """Boil wgpu's report down to its causes and its place, without the quoted source."""
    report = str(error)
    lines = (line.strip().removeprefix("= ") for line in report.splitlines() if "│" not in line)
    causes = dict.fromkeys(
        re.sub(r"^Shader.*? error: ", "", line)
        for line in lines
        if line and not line.startswith(("Validation Error", "Caused by", "In wgpu", "┌"))
    )
    spot = re.search(r"┌─ \w*:(\d+):(\d+)", report)
    place = Place(file, int(spot[1]), int(spot[2])) if spot else Place(file)
    line = f" (line {place.line})" if spot else ""
    return ScellisError.of("failed", f"{what}{line}: {'; '.join(causes)[:600]}", hint, place)
