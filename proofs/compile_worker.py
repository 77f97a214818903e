"""The worker that compiles kernels on Dawn's null back end, which needs no driver."""

import os
import re
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import msgspec
from pydawn import utils, webgpu

from scellis.entities.errors import Place, ScellisError
from scellis.proofs.cases.schedule import Schedule
from scellis.proofs.jobs import KernelJob
from scellis.runtime.abi import Shader
from scellis.runtime.gpu import Program
from scellis.runtime.kernels.passes import Passes
from scellis.runtime.wgsl.generator import generate
from scellis.runtime.workers.serving import serve

_ERROR = re.compile(r":(\d+):(\d+) error: (.*)")
_BINDING_TYPES = {
    "read": webgpu.WGPUBufferBindingType_ReadOnlyStorage,
    "read_write": webgpu.WGPUBufferBindingType_Storage,
    "uniform": webgpu.WGPUBufferBindingType_Uniform,
}


def compile_kernel(payload: Any) -> None:
    job = msgspec.convert(payload, KernelJob)
    for program in _programs(job):
        # pydawn counts characters where Dawn wants bytes; the blanks are what it then cuts off.
        text = program.source + " " * (len(program.source.encode()) - len(program.source))
        try:
            module = utils.create_shader_module(_device(), text)
        except RuntimeError as error:
            raise _refusal("the kernel doesn't compile", str(error), job.file) from None
        if report := _pipeline_error(program, module):
            raise _refusal("the kernel doesn't fit the ABI", report, job.file)


def _programs(job: KernelJob) -> list[Program]:
    """As the first case launches them."""
    if not (cases := Schedule(job).cases):
        raise ScellisError.of("conformance", "no call that the signature allows was found")
    op, binding = job.op, cases[0].binding
    shader = Shader(job.source, job.recipe) if job.source else generate(op, job.reference, binding)
    if not isinstance(shader, Shader):
        return [Program.plain(shader.source, len(op.inputs), len(op.outputs))]
    work = Passes(op, shader, binding, job.file).work(prod(binding.batch))
    return [run.program for run in work.runs]


@cache
def _device() -> Any:
    utils.supported_backends["Null"] = webgpu.WGPUBackendType_Null
    os.environ["BACKEND_TYPE"] = "Null"
    adapter = utils.request_adapter_sync(webgpu.WGPUPowerPreference_LowPower)
    features = [webgpu.WGPUFeatureName_ShaderF16, webgpu.WGPUFeatureName_Subgroups]
    return utils.request_device_sync(adapter, features)


def _pipeline_error(program: Program, module: Any) -> str:
    """pydawn's own helper can't pass the values of overrides."""
    constants = (webgpu.WGPUConstantEntry * len(program.constants))()
    for entry, (key, value) in zip(constants, program.constants, strict=True):
        entry.key, entry.value = utils.to_wgpu_str(key), value
    described = webgpu.WGPUComputePipelineDescriptor()
    try:
        described.layout = utils.create_pipeline_layout(_device(), [*map(_layout, program.groups)])
    except RuntimeError as error:
        return str(error)
    stage = described.compute
    stage.module, stage.entryPoint = module, utils.to_wgpu_str(program.entry)
    stage.constantCount, stage.constants = len(constants), constants
    webgpu.wgpuDevicePushErrorScope(_device(), webgpu.WGPUErrorFilter_Validation)
    webgpu.wgpuDeviceCreateComputePipeline(_device(), described)
    report: str = utils.pop_error(_device())
    return report


def _layout(group: Sequence[tuple[int, int, str]]) -> Any:
    stage = webgpu.WGPUShaderStage_Compute
    entries = [
        {"binding": binding, "visibility": stage, "buffer": {"type": _BINDING_TYPES[access]}}
        for _, binding, access in group
    ]
    return utils.create_bind_group_layout(_device(), entries)


def _refusal(what: str, report: str, file: str | None) -> ScellisError:
    if found := _ERROR.search(report):
        cause, place = found[3], Place(file, int(found[1]), int(found[2]))
    else:
        cause, place = report.partition("\n")[0].rpartition("] ")[2], Place(file)
    return ScellisError.of("conformance", f"{what}: {cause[:600]}", at=place)


if __name__ == "__main__":
    serve({"compile": compile_kernel})
