"""The worker that compiles kernels on Dawn's null back end, which needs no driver."""

import os
import re
from functools import cache
from typing import Any

import msgspec
from pydawn import utils, webgpu

from scellis.entities.errors import Place, ScellisError
from scellis.proofs.jobs import KernelJob
from scellis.proofs.schedule import Schedule
from scellis.runtime.abi import params_struct, workgroup_size
from scellis.runtime.serving import serve
from scellis.runtime.wgsl import generate

_ERROR = re.compile(r":(\d+):(\d+) error: (.*)")


def compile_kernel(payload: Any) -> None:
    job = msgspec.convert(payload, KernelJob)
    source = job.source or _generated(job)
    text = source + params_struct(job.op)
    # pydawn counts characters where Dawn wants bytes; the blanks are what it then cuts off.
    text += " " * (len(text.encode()) - len(text))
    try:
        module = utils.create_shader_module(_device(), text)
    except RuntimeError as error:
        raise _refusal("the kernel doesn't compile", str(error), job.file) from None
    try:
        utils.create_compute_pipeline(
            _device(), _layout(job), {"module": module, "entry_point": "main"}
        )
    except RuntimeError as error:
        raise _refusal("the kernel doesn't fit the ABI", str(error), job.file) from None
    workgroup_size(source)


def _generated(job: KernelJob) -> str:
    if not (cases := Schedule(job).cases):
        raise ScellisError.of("conformance", "no call that the signature allows was found")
    return generate(job.op, job.reference, cases[0].binding).source


@cache
def _device() -> Any:
    utils.supported_backends["Null"] = webgpu.WGPUBackendType_Null
    os.environ["BACKEND_TYPE"] = "Null"
    adapter = utils.request_adapter_sync(webgpu.WGPUPowerPreference_LowPower)
    return utils.request_device_sync(adapter, [webgpu.WGPUFeatureName_ShaderF16])


def _layout(job: KernelJob) -> Any:
    kinds = [webgpu.WGPUBufferBindingType_ReadOnlyStorage for p in job.op.inputs if p.is_tensor]
    kinds += [webgpu.WGPUBufferBindingType_Storage] * len(job.op.outputs)
    entries = [
        {"binding": slot, "visibility": webgpu.WGPUShaderStage_Compute, "buffer": {"type": kind}}
        for slot, kind in enumerate([*kinds, webgpu.WGPUBufferBindingType_Uniform])
    ]
    group = utils.create_bind_group_layout(_device(), entries)
    return utils.create_pipeline_layout(_device(), [group])


def _refusal(what: str, report: str, file: str | None) -> ScellisError:
    if found := _ERROR.search(report):
        cause, place = found[3], Place(file, int(found[1]), int(found[2]))
    else:
        cause, place = report.partition("\n")[0].rpartition("] ")[2], Place(file)
    return ScellisError.of("conformance", f"{what}: {cause[:600]}", at=place)


if __name__ == "__main__":
    serve({"compile": compile_kernel})
