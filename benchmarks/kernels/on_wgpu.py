"""A bare wgpu round trip for relu: write, dispatch, copy and map, with all else made beforehand."""

from typing import Any

import numpy as np
import wgpu

from benchmarks.kernels.rows import Arrays, Row
from benchmarks.kernels.side import HOST, Way

_SHADER = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) { out[id.x] = max(x[id.x], 0.0); }
"""


def version() -> str:
    return str(wgpu.__version__)


def ways(_row: Row, inputs: Arrays) -> dict[str, Way]:
    x = inputs["x"]
    device = wgpu.gpu.request_adapter_sync(
        power_preference="high-performance"
    ).request_device_sync()
    source, target, staging = (
        device.create_buffer(size=x.nbytes, usage=usage)
        for usage in ("STORAGE|COPY_DST", "STORAGE|COPY_SRC", "MAP_READ|COPY_DST")
    )
    stage = {"module": device.create_shader_module(code=_SHADER), "entry_point": "main"}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    entries = [{"binding": at, "resource": {"buffer": b}} for at, b in enumerate((source, target))]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def round_trip() -> Any:
        device.queue.write_buffer(source, 0, x)
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(x.size // 64)
        compute.end()
        encoder.copy_buffer_to_buffer(target, 0, staging, 0, x.nbytes)
        device.queue.submit([encoder.finish()])
        staging.map_sync("READ_NOSYNC")  # Plain READ submits once more.
        result = np.frombuffer(staging.read_mapped(), np.float32)
        staging.unmap()
        return result

    return {HOST: Way(round_trip)}
