"""Times rival kernels on one call. Only the proof worker imports this."""

import math
import time
from collections.abc import Sequence
from math import prod

from scellis.entities.calls.binding import Binding
from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import BATCH
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.cases.settings import setting_of
from scellis.proofs.cases.values import draw, seeded
from scellis.proofs.jobs import KernelJob
from scellis.runtime.abi import Shader
from scellis.runtime.gpu import Buffer, Gpu
from scellis.runtime.kernels.launch import Launch, launch_of
from scellis.runtime.tensors import to_stored
from scellis.runtime.wgsl.generator import generate
from scellis.runtime.wgsl.launch import GeneratedLaunch

_ROUNDS = 6  # The first compiles.
_HOPELESS = 4  # times the best; such a kernel gets no third round
_MOST_WORK = 2**28
_MOST_ELEMENTS = 2**23
_KEPT_REMAINDER = 16  # A smaller size keeps it, so that a `when` such as `N % 4 == 0` still holds.


def race(jobs: Sequence[KernelJob], gpu: Gpu) -> list[float | None]:
    """The best time of each job's kernel, in seconds; None if the device doesn't take it."""
    binding = _affordable(jobs[0])
    arrays = draw(binding, "normal", seeded(jobs[0].op.name, "race"))
    views = binding.inputs
    inputs = {name: gpu.upload(to_stored(arrays[name], views[name].dtype)) for name in views}
    launches = {at: each for at, job in enumerate(jobs) if (each := _launch(gpu, job, binding))}
    best = dict.fromkeys(launches, math.inf)
    for turn in range(_ROUNDS):  # By turns, so that a busy moment slows them all.
        for at, launch in launches.items():
            if turn < 2 or best[at] < _HOPELESS * min(best.values()):
                best[at] = min(best[at], _seconds(gpu, launch, inputs))
    return [best.get(at) for at in range(len(jobs))]


def _seconds(gpu: Gpu, launch: Launch | GeneratedLaunch, inputs: dict[str, Buffer]) -> float:
    start = time.perf_counter()
    gpu.read(next(iter(launch.record(inputs).values())), 4)
    return time.perf_counter() - start


def _launch(gpu: Gpu, job: KernelJob, binding: Binding) -> Launch | GeneratedLaunch | None:
    try:
        if job.source is None:
            return launch_of(gpu, job.op, generate(job.op, job.reference, binding), binding)
        return launch_of(gpu, job.op, Shader(job.source, job.recipe), binding, job.file)
    except ScellisError:
        return None


def _affordable(job: KernelJob) -> Binding:
    """The call, with its largest size halved until it is quick. A shared input stays shared."""
    binding = job.binding
    assert binding
    calls = Calls(job.op, setting_of(job.op, binding))
    shared = {name: () for name, view in binding.inputs.items() if prod(view.own_batch) == 1}
    sizes = {BATCH: prod(binding.batch), **binding.symbols}
    while _is_costly(job, binding) and max(sizes.values()) >= 2 * _KEPT_REMAINDER:
        name = max(sizes, key=sizes.__getitem__)
        sizes[name] -= sizes[name] // (2 * _KEPT_REMAINDER) * _KEPT_REMAINDER
        binding = calls.near((sizes[BATCH],), sizes, shared) or binding
    return binding


def _is_costly(job: KernelJob, binding: Binding) -> bool:
    cost = cost_of(job.op, job.reference, binding)
    return cost.work > _MOST_WORK or cost.elements > _MOST_ELEMENTS
