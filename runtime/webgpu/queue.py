"""Submitting work and mapping buffers, by the C functions of webgpu.h.

wgpu-py's wrappers cost more than a small kernel: they build structs and a callback for each call,
and wait through a second thread. So this module, alone, uses its private handles and its error
handler, which the bound on wgpu's version covers.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import wgpu

from scellis.runtime.gpu import Bytes, Span
from scellis.runtime.webgpu.cffi_types import declare_only_what_is_mentioned
from scellis.runtime.webgpu.pool import Lease

declare_only_what_is_mentioned()  # before the native back end loads

from wgpu.backends.wgpu_native import ffi, lib  # noqa: E402
from wgpu.backends.wgpu_native._api import error_handler  # noqa: E402


class Dispatch(NamedTuple):
    pipeline: Any
    bind_groups: list[Any]
    workgroups: Sequence[int]
    bound: Sequence[Span | bytes]  # keeps the buffers leased


class Copy(NamedTuple):
    source: Span
    target: Span


class Queue:
    def __init__(self, device: Any) -> None:
        self._device, self._queue = device._internal, device.queue._internal
        self._statuses: list[int] = []
        self._callback = ffi.callback(
            "WGPUBufferMapCallback", lambda status, *_: self._statuses.append(status)
        )
        fields = {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": self._callback}
        self._on_mapped = ffi.new("WGPUBufferMapCallbackInfo *", fields)[0]

    def submit(self, cleared: Iterable[Lease], commands: Iterable[Dispatch | Copy]) -> None:
        """Fill some buffers with zeros, then do the commands. GPUError if any is refused."""
        encoder = lib.wgpuDeviceCreateCommandEncoder(self._device, ffi.NULL)
        error_handler.capture("encode")
        try:
            for each in cleared:
                lib.wgpuCommandEncoderClearBuffer(encoder, each.raw._internal, 0, each.size)
            _encode(encoder, commands)
            finished = lib.wgpuCommandEncoderFinish(encoder, ffi.NULL)
        finally:
            refusal = error_handler.release("encode")
            lib.wgpuCommandEncoderRelease(encoder)
        if not refusal:
            lib.wgpuQueueSubmit(self._queue, 1, [finished])
        lib.wgpuCommandBufferRelease(finished)
        if refusal:
            raise wgpu.GPUError(refusal[1])

    def read(self, buffer: Lease, size: int) -> bytearray:
        """Wait for all that was submitted, and copy from a buffer that may be mapped."""
        handle = buffer.raw._internal
        memory = self._mapped(handle, lib.WGPUMapMode_Read, size)
        try:
            return bytearray(memory)
        finally:
            lib.wgpuBufferUnmap(handle)

    def write(self, buffer: Lease, data: Bytes) -> None:
        handle = buffer.raw._internal
        memory = self._mapped(handle, lib.WGPUMapMode_Write, buffer.size)
        try:
            memory[:] = data
        finally:
            lib.wgpuBufferUnmap(handle)

    def _mapped(self, handle: Any, mode: int, size: int) -> Any:
        lib.wgpuBufferMapAsync(handle, mode, 0, size, self._on_mapped)
        lib.wgpuDevicePoll(self._device, True, ffi.NULL)
        while not self._statuses:
            lib.wgpuDevicePoll(self._device, True, ffi.NULL)
        if (status := self._statuses.pop()) != lib.WGPUMapAsyncStatus_Success:
            raise RuntimeError(f"a buffer can't be mapped (status {status})")
        return ffi.buffer(lib.wgpuBufferGetMappedRange(handle, 0, size), size)


def _encode(encoder: Any, commands: Iterable[Dispatch | Copy]) -> None:
    """Dispatches that follow one another share a pass."""
    compute = None
    for command in commands:
        if isinstance(command, Copy):
            if compute:
                _end(compute)
                compute = None
            (source, start, _), (target, at, size) = command
            lib.wgpuCommandEncoderCopyBufferToBuffer(
                encoder, source.raw._internal, start, target.raw._internal, at, size
            )
            continue
        compute = compute or lib.wgpuCommandEncoderBeginComputePass(encoder, ffi.NULL)
        lib.wgpuComputePassEncoderSetPipeline(compute, command.pipeline._internal)
        for index, group in enumerate(command.bind_groups):
            lib.wgpuComputePassEncoderSetBindGroup(compute, index, group._internal, 0, ffi.NULL)
        lib.wgpuComputePassEncoderDispatchWorkgroups(compute, *(*command.workgroups, 1, 1)[:3])
    if compute:
        _end(compute)


def _end(compute: Any) -> None:
    lib.wgpuComputePassEncoderEnd(compute)
    lib.wgpuComputePassEncoderRelease(compute)
