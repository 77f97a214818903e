"""Which kernels beat the generated one at a call's size. A race proves none of them."""

import math
from contextlib import suppress

from scellis.entities.calls.binding import Binding
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.progress import task
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.obligations import kernel_obligation
from scellis.proofs.prover import Prover
from scellis.proofs.timings import GENERATED, Times, Timings, size_class
from scellis.resolver.closure import Closure

# Below both, no kernel can save the time that its race and its proof take.
_RACED_WORK, _RACED_ELEMENTS = 1 << 23, 1 << 20


def faster(
    prover: Prover, closure: Closure, op_pin: str, kernels: list[str], binding: Binding
) -> list[str]:
    """The fastest first."""
    op = closure.nodes[op_pin].entity
    cost = cost_of(op.as_op, op.source(closure.read), binding)
    if prover.profile is None or (cost.work < _RACED_WORK and cost.elements < _RACED_ELEMENTS):
        return []
    timings = Timings(prover.receipts.folder, op, prover.profile)
    standing = timings.by_class().get(size := size_class(binding, kernels))
    if standing is None or standing.is_due:
        with suppress(ScellisError):  # A crash or a limit is no verdict.
            standing = timings.add(size, _race(prover, closure, op, kernels, binding))
    times = standing.best if standing else {}
    limit = times.get(GENERATED, math.inf)
    return sorted((k for k in kernels if times.get(k, limit) < limit), key=times.__getitem__)


def _race(
    prover: Prover, closure: Closure, op: Entity, kernels: list[str], binding: Binding
) -> Times:
    assert binding.dtype
    rivals = {pin: closure.nodes[pin].entity for pin in kernels} | {GENERATED: None}
    due = [kernel_obligation(op, kernel, binding.dtype) for kernel in rivals.values()]
    jobs = [prover.job_at(closure, each, binding) for each in due]
    with task(f"Timing the kernels of {op.pin}"):
        found = zip(rivals, prover.race(jobs), strict=True)
    return {name: seconds for name, seconds in found if seconds is not None}
