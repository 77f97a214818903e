"""The built-in back end: wgpu, whose dispatches wait for a read."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import wgpu

from scellis.entities.errors import Place, ScellisError
from scellis.entities.limits import MIB
from scellis.entities.wgsl_module import module_of
from scellis.runtime.cffi_types import declare_only_what_is_mentioned
from scellis.runtime.devices import PLAIN_DTYPES, Limits
from scellis.runtime.gpu import Adapter, Buffer, Bytes, Gpu, Program, Span

# The WebGPU features that kernels may use. wgpu's own extensions stay off, so that a kernel
# which is proven here is portable WGSL. wgpu has its own name for `subgroups`.
_FEATURES = {"shader-f16": "shader-f16", "subgroup": "subgroups", "subgroups": "subgroups"}
_BINDING_TYPES = {"read": "read-only-storage", "read_write": "storage", "uniform": "uniform"}
_KINDS_BEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_UNIFORM = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
# Recorded work holds its buffers, so a long batch is waited for after this much, or 1,024 buffers.
_BYTES_IN_FLIGHT = 256 * MIB


class _Pipeline(NamedTuple):
    compiled: Any
    groups: list[tuple[Any, list[tuple[int, int]]]]  # a layout; each slot's position and binding


def adapters() -> Iterator[Adapter]:
    declare_only_what_is_mentioned()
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
            features=sorted({_FEATURES[name] for name in features}),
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
        # The copy rides with the work, where `queue.read_buffer` would submit a second time.
        staging = self._device.create_buffer(size=size, usage=_STAGING)
        self.transfer(Span(buffer, 0, size), Span(staging, 0, size))
        self._submit()
        self._in_flight = 0
        staging.map_sync("READ_NOSYNC")
        data: Bytes = staging.read_mapped()
        staging.destroy()
        return data

    def run(
        self, pipeline: _Pipeline, bound: Sequence[Span | bytes], groups: Sequence[int]
    ) -> None:
        spans = [self._uniform(each) if isinstance(each, bytes) else each for each in bound]
        try:
            made = [self._bind_group(*group, spans) for group in pipeline.groups]
        except wgpu.GPUError as error:
            raise _refusal("the device refused a binding", error, None) from None
        if self._pass is None:
            self._pass = self._commands().begin_compute_pass()
        self._pass.set_pipeline(pipeline.compiled)
        for index, group in enumerate(made):
            self._pass.set_bind_group(index, group)
        self._pass.dispatch_workgroups(*groups)

    def _bind_group(self, layout: Any, slots: list[tuple[int, int]], spans: list[Span]) -> Any:
        entries = [{"binding": binding, "resource": spans[at]._asdict()} for at, binding in slots]
        return self._device.create_bind_group(layout=layout, entries=entries)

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

    def compile(self, program: Program) -> _Pipeline:
        try:
            module = self._device.create_shader_module(code=_for_naga(program.source))
        except wgpu.GPUError as error:
            raise _refusal("the kernel doesn't compile", error, program.file) from None
        stage = {"module": module, "entry_point": program.entry}
        try:
            # The layout is explicit, because an automatic one drops the bindings that go unused.
            layouts = [self._layout(group) for group in program.groups]
            compiled = self._device.create_compute_pipeline(
                layout=self._device.create_pipeline_layout(bind_group_layouts=layouts),
                compute=stage | {"constants": dict(program.constants)},
            )
        except wgpu.GPUError as error:
            raise _refusal("the kernel doesn't fit the device", error, program.file) from None
        slots = ([slot[:2] for slot in group] for group in program.groups)
        return _Pipeline(compiled, list(zip(layouts, slots, strict=True)))

    def _layout(self, group: Sequence[tuple[int, int, str]]) -> Any:
        stage = wgpu.ShaderStage.COMPUTE
        entries = [
            {"binding": binding, "visibility": stage, "buffer": {"type": _BINDING_TYPES[access]}}
            for _, binding, access in group
        ]
        return self._device.create_bind_group_layout(entries=entries)


def _for_naga(source: str) -> str:
    """wgpu's compiler has the subgroup functions, but refuses the directive that WGSL asks for."""
    if "subgroups" not in source or "subgroups" not in (module := module_of(source)).enabled:
        return source
    start = module.enabled["subgroups"]
    end = module.code.find(";", start) + 1 or len(source)
    directive = module.code[start:end]
    others = [name for name in re.findall(r"\w+", directive)[1:] if name != "subgroups"]
    kept = f"enable {', '.join(others)};" if others else ""
    return source[:start] + kept + "\n" * directive.count("\n") + source[end:]


def _refusal(what: str, error: Exception, file: str | None) -> ScellisError:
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
    return ScellisError.of("failed", f"{what}{line}: {'; '.join(causes)[:600]}", at=place)
