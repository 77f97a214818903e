"""An obligation's job, and its cases by their stable names. Needs no device."""

from pkgutil import resolve_name
from typing import NamedTuple

from msgspec.structs import replace

from scellis.entities.entity import source_name
from scellis.entities.kernels.recipes import recipe_of
from scellis.entities.kernels.skips import skips_of
from scellis.entities.names import split_pin
from scellis.entities.schema.kernel_fields import Recipe
from scellis.entities.schema.records import Kernel
from scellis.proofs.jobs import GradientJob, Job, KernelJob, Step
from scellis.proofs.kinds import KINDS
from scellis.proofs.receipts import Obligation
from scellis.resolver.closure import Closure
from scellis.runtime.devices import Profile
from scellis.runtime.parcel import wrap


class ListedCase(NamedTuple):
    name: str  # unique within its obligation
    slow: bool  # no part of a receipt
    skip: str | None  # the author's reason


def list_cases(
    closure: Closure, obligation: Obligation, backend: str, *, slow: bool = False
) -> list[ListedCase]:
    """In the order in which they run. `backend`, such as `vulkan`, only goes into the names."""
    job = job_for(closure, obligation, None, slow=slow)
    steps: list[Step]
    if isinstance(job, KernelJob):
        from scellis.proofs.cases.schedule import Schedule

        steps = Schedule(job).steps
    else:
        steps = resolve_name(KINDS[obligation.kind].proof)(job).steps
    return [
        ListedCase(case_name(obligation, backend, step.label), step.slow, step.skip)
        for step in steps
    ]


def case_name(obligation: Obligation, backend: str, label: str = "") -> str:
    """Such as `user/ada/mish::forward[vulkan-f32-257-wide]`."""
    where = f"{backend}-{obligation.dtype}" if obligation.kind == "kernel" else "oracle-f64"
    test = f"{split_pin(obligation.op)[0]}::{KINDS[obligation.kind].test}"
    return f"{test}[{where}-{label}]" if label else f"{test}[{where}]"


def job_for(
    closure: Closure,
    obligation: Obligation,
    device: Profile | None,
    seed: int = 0,
    *,
    slow: bool = False,
) -> Job:
    if obligation.kind != "kernel":
        roots = filter(None, [obligation.op, obligation.subject])
        return GradientJob(wrap(closure, roots), obligation.op, seed)
    op, dtype = closure.nodes[obligation.op].entity, obligation.dtype
    assert dtype
    job = KernelJob(
        op.as_op, op.source(closure.read), None, Recipe(), dtype, device, seed, slow=slow
    )
    if obligation.subject is None:
        return job
    kernel = closure.nodes[obligation.subject].entity
    assert isinstance(kernel.record, Kernel)
    return replace(
        job,
        source=kernel.source(closure.read),
        file=source_name(kernel.record),
        recipe=recipe_of(op, kernel, dtype),
        skips=skips_of(op, kernel, dtype),
    )
