"""The built-in back end: wgpu, whose dispatches wait for a read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import wgpu

from scellis.entities.errors import Place, ScellisError
from scellis.entities.limits import MIB
from scellis.entities.wgsl.module import module_of
from scellis.runtime.devices import PLAIN_DTYPES, Limits
from scellis.runtime.gpu import Adapter, Bytes, Gpu, Program, Span
from scellis.runtime.webgpu.limits import with_alarm, workgroup_bytes
from scellis.runtime.webgpu.pool import Lease, Pool
from scellis.runtime.webgpu.queue import Copy, Dispatch, Queue

# The WebGPU features that kernels may use. wgpu's own extensions stay off, so that a kernel
# which is proven here is portable WGSL. wgpu has its own name for `subgroups`.
_FEATURES = {"shader-f16": "shader-f16", "subgroup": "subgroups", "subgroups": "subgroups"}
_BINDING_TYPES = {"read": "read-only-storage", "read_write": "storage", "uniform": "uniform"}
_KINDS_BEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_UNIFORM = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
# A software adapter's memory is the host's, so its tensors are mapped and need no staging copy.
# This extension changes nothing that a shader can tell.
_MAPPABLE = "mappable-primary-buffers"
_MAPPED_STORAGE = _STORAGE | wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.MAP_WRITE
# Recorded work holds its buffers, so a long batch is waited for after this much, or 1,024 buffers.
_BYTES_IN_FLIGHT = 64 * MIB
_BINDINGS_KEPT = 256  # for each pipeline


@dataclass
class _Pipeline:
    compiled: Any
    groups: list[tuple[Any, list[tuple[int, int]]]]  # a layout; each slot's position and binding
    file: str | None
    bind_groups: dict[object, list[Any]] = field(default_factory=dict)  # by what they bind
    alarm: Span | None = None  # its last slot, if its loops are watched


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
        self.is_software = adapter.info["adapter_type"] == "CPU"
        self._mappable = self.is_software and _MAPPABLE in adapter.features
        extension = [_MAPPABLE] if self._mappable else []
        # Asked for no limits, wgpu gives the device the adapter's own.
        self._device = adapter.request_device_sync(required_features=[*features, *extension])
        self._queue = Queue(self._device)
        self._storage = Pool(partial(self._new, _MAPPED_STORAGE if self._mappable else _STORAGE))
        self._staging = Pool(partial(self._new, _STAGING))
        self._commands: list[Dispatch | Copy] = []
        self._stale: set[Lease] = set()  # They hold old data, and are cleared before any command.
        self._in_flight = 0
        self._most_shared = adapter.limits["max-compute-workgroup-storage-size"]
        self._caps_loops = adapter.info["device"].startswith("llvmpipe")
        self._alarms: dict[Span, str | None] = {}  # those of the commands, with the kernel's file
        self._uniform = lru_cache(1024)(self._new_uniform)

    def create(self, size: int) -> Lease:
        if self._in_flight > _BYTES_IN_FLIGHT:
            self.read(self._storage.take(4)[0], 4)
        self._in_flight += max(size, _BYTES_IN_FLIGHT // 1024)
        buffer, used = self._storage.take(size)
        if used:
            self._stale.add(buffer)
        return buffer

    def write(self, buffer: Lease, data: Bytes) -> None:
        assert len(data) == buffer.size
        if self._mappable:
            self._queue.write(buffer, data)
        else:
            self._device.queue.write_buffer(buffer.raw, 0, data)
        self._stale.discard(buffer)

    def read(self, buffer: Lease, size: int) -> Bytes:
        alarms, self._alarms = self._alarms, {}
        data = self._read(buffer, size)
        if rung := [alarm for alarm in alarms if any(self._read(alarm.buffer, alarm.size))]:
            self._stale.update(alarm.buffer for alarm in rung)
            kernel = alarms[rung[0]] or "a kernel"
            message = f"the driver ended the loops of {kernel} early, after 65,535 rounds"
            hint = (
                "check that each loop ends; if one does need so many rounds, "
                "use `--device reference`, a GPU or a newer Mesa"
            )
            raise ScellisError.of("failed", message, hint)
        return data

    def _read(self, buffer: Lease, size: int) -> Bytes:
        if not self._mappable:
            source, buffer = Span(buffer, 0, size), self._staging.take(size)[0]
            self.transfer(source, Span(buffer, 0, size))
        commands, self._commands, self._in_flight = self._commands, [], 0
        try:
            if commands or self._stale:
                self._queue.submit(self._stale, commands)
        except wgpu.GPUError as error:
            raise _refusal("the device refused a dispatch", error, None) from None
        self._stale.clear()
        return self._queue.read(buffer, size)

    def run(
        self, pipeline: _Pipeline, bound: Sequence[Span | bytes], groups: Sequence[int]
    ) -> None:
        if pipeline.alarm:
            bound, self._alarms[pipeline.alarm] = [*bound, pipeline.alarm], pipeline.file
        known = pipeline.bind_groups
        key = tuple([e if isinstance(e, bytes) else (e[0].number, e[1], e[2]) for e in bound])
        if (bind_groups := known.get(key)) is None:
            if len(known) >= _BINDINGS_KEPT:
                del known[next(iter(known))]
            bind_groups = known[key] = self._bind(pipeline, bound)
        self._commands.append(Dispatch(pipeline.compiled, bind_groups, groups, tuple(bound)))

    def transfer(self, source: Span, target: Span) -> None:
        self._commands.append(Copy(source, target))

    def discard(self) -> None:
        self._commands, self._alarms = [], {}
        self._storage.settle()
        self._staging.settle()

    def _bind(self, pipeline: _Pipeline, bound: Sequence[Span | bytes]) -> list[Any]:
        resources = [
            self._uniform(each)
            if isinstance(each, bytes)
            else {"buffer": each.buffer.raw, "offset": each.offset, "size": each.size}
            for each in bound
        ]
        try:
            return [
                self._device.create_bind_group(
                    layout=layout,
                    entries=[{"binding": slot, "resource": resources[at]} for at, slot in slots],
                )
                for layout, slots in pipeline.groups
            ]
        except wgpu.GPUError as error:
            raise _refusal("the device refused a binding", error, None) from None

    def _new(self, usage: int, size: int) -> Any:
        try:
            return self._device.create_buffer(size=size, usage=usage)
        except wgpu.GPUError:
            message = f"the device has no room for a tensor of {size:,} bytes"
            raise ScellisError.of("limit", message, "work on smaller tensors") from None

    def _new_uniform(self, params: bytes) -> Any:
        size = -(-len(params) // 16) * 16
        buffer = self._device.create_buffer(size=size, usage=_UNIFORM)
        self._device.queue.write_buffer(buffer, 0, params.ljust(size, b"\0"))
        return buffer

    def compile(self, program: Program) -> _Pipeline:
        module = self._module(program)  # first as it is written, so that a refusal names its lines
        if not program.unvetted:
            return self._pipeline(module, program)
        if (size := workgroup_bytes(program)) > (most := self._most_shared):
            message = f"the kernel has {size:,} bytes of workgroup memory, and the device {most:,}"
            raise ScellisError.of("failed", message, at=Place(program.file))
        if not (watched := self._caps_loops and with_alarm(program)):
            return self._pipeline(module, program)
        pipeline = self._pipeline(self._module(watched), watched)
        pipeline.alarm = Span(self.create(4), 0, 4)
        return pipeline

    def _module(self, program: Program) -> Any:
        try:
            return self._device.create_shader_module(code=_for_naga(program.source))
        except wgpu.GPUError as error:
            raise _refusal("the kernel doesn't compile", error, program.file) from None

    def _pipeline(self, module: Any, program: Program) -> _Pipeline:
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
        return _Pipeline(compiled, list(zip(layouts, slots, strict=True)), program.file)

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
