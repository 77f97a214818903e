"""A wgpu device, inside a worker: buffers, pipelines, and dispatches that wait for a read."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import wgpu
from numpy.typing import DTypeLike, NDArray

from scellis.entities.errors import Place, ScellisError
from scellis.entities.limits import MIB
from scellis.runtime.devices import ADAPTER_HINT, Profile
from scellis.runtime.split import Limits

# The WebGPU features that kernels may use. wgpu's own extensions stay off, so that a kernel
# which is proven here is portable WGSL.
_FEATURES = ("shader-f16", "subgroup", "subgroups")
_KINDS_BEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_UNIFORM = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
# Recorded work holds its buffers, so a long batch is waited for after this much, or 1,024 buffers.
_BYTES_IN_FLIGHT = 256 * MIB

Buffer = Any


class Span(NamedTuple):
    """The bytes of a buffer that one binding shows."""

    buffer: Buffer
    offset: int
    size: int


class Pipeline(NamedTuple):
    compiled: Any
    layout: Any


def padded(size: int) -> int:
    """Bindings and copies come in whole words, and a binding of size 0 kills the process."""
    return max(4, -(-size // 4) * 4)


@cache
def adapters() -> dict[Profile, Any]:
    """Each adapter by its profile, best first."""

    def rank(adapter: Any) -> tuple[int, bool]:
        kind = adapter.info["adapter_type"]
        known = kind if kind in _KINDS_BEST_FIRST else "Unknown"
        return _KINDS_BEST_FIRST.index(known), adapter.info["backend_type"].startswith("OpenGL")

    found: dict[Profile, Any] = {}
    for adapter in sorted(wgpu.gpu.enumerate_adapters_sync(), key=rank):
        info = adapter.info
        features = tuple(name for name in _FEATURES if name in adapter.features)
        profile = Profile(
            info["backend_type"].lower(), info["device"], info["description"], features
        )
        found.setdefault(profile, adapter)
    return found


@cache
def open_device(profile: Profile) -> "Gpu":
    if profile not in adapters():
        raise ScellisError.of("failed", f"the device {profile.name} is gone", ADAPTER_HINT)
    return Gpu(adapters()[profile].request_device_sync(required_features=profile.features))


class Gpu:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._encoder: Any = None
        self._pass: Any = None
        self._in_flight = 0
        self.limits = Limits(
            device.limits["max-compute-workgroups-per-dimension"],
            device.limits["max-storage-buffer-binding-size"] // 4 * 4,
            min(device.limits["max-buffer-size"], 2**32) // 4 * 4,  # Indices are u32.
            device.limits["min-storage-buffer-offset-alignment"],
        )
        self.pipeline = lru_cache(256)(self._compile)
        self._uniform = lru_cache(1024)(self._new_uniform)

    def allocate(self, size: int) -> Buffer:
        """A new buffer of zeros. None is ever reused, so a shader can't see an earlier run."""
        if self._in_flight > _BYTES_IN_FLIGHT:
            self.download(self._device.create_buffer(size=4, usage=_STORAGE), np.uint32, 1)
        self._in_flight += max(size, _BYTES_IN_FLIGHT // 1024)
        try:
            return self._device.create_buffer(size=padded(size), usage=_STORAGE)
        except wgpu.GPUError:
            message = f"the device has no room for a tensor of {size:,} bytes"
            raise ScellisError.of("limit", message, "work on smaller tensors") from None

    def upload(self, array: NDArray[Any]) -> Buffer:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        buffer = self.allocate(data.size)
        if data.size % 4:
            data = np.pad(data, (0, buffer.size - data.size))
        if data.size:
            self._device.queue.write_buffer(buffer, 0, data)
        return buffer

    def download(self, buffer: Buffer, dtype: DTypeLike, count: int) -> NDArray[Any]:
        """Run what was recorded, and wait for the first `count` elements of `buffer`."""
        self.submit()
        self._in_flight = 0
        size = padded(count * np.dtype(dtype).itemsize)
        return np.frombuffer(self._device.queue.read_buffer(buffer, 0, size), dtype, count)

    def dispatch(
        self, pipeline: Pipeline, spans: Sequence[Span], params: bytes, groups: Sequence[int]
    ) -> None:
        """Record a dispatch that binds `spans` in order, then `params` as a uniform."""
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

    def copy(self, source: Span, target: Span | None = None) -> Span:
        """Record a copy, by default into a new buffer."""
        target = target or Span(self.allocate(source.size), 0, source.size)
        self._end_pass()
        self._commands().copy_buffer_to_buffer(*source[:2], *target)
        return target

    def submit(self) -> None:
        try:
            self._end_pass()
            if self._encoder is not None:
                self._device.queue.submit([self._encoder.finish()])
        except wgpu.GPUError as error:
            raise _refusal("the device refused a dispatch", error, None) from None
        finally:
            self.discard()

    def discard(self) -> None:
        """Forget what was recorded, so that a failed run leaves no work to the next."""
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

    def _compile(self, source: str, inputs: int, outputs: int, file: str | None = None) -> Pipeline:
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
        return Pipeline(compiled, layout)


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
