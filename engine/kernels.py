"""The order in which kernels are tried for an op, and so the tiers that a run can reach."""

from collections.abc import Iterator

from scellis.entities.entity import Entity, source_name
from scellis.entities.records import Kernel, Op
from scellis.entities.signature import DType
from scellis.entities.trust import Tier, lowest
from scellis.resolver.closure import Closure
from scellis.runtime.host import Candidate


def candidates(closure: Closure, pin: str, dtype: DType | None) -> list[Candidate]:
    """Overrides, then the kernels that the op lists, then the generated one."""
    op = closure.nodes[pin].entity
    written = [(kernel.pin, kernel.when, kernel.dispatch) for kernel in _overrides(closure, op)]
    for listed in op.as_op.listed_kernels:
        own = _kernel(closure, op.uses[listed.id].pin)
        written.append((own.pin, listed.when or own.when, listed.dispatch or own.dispatch))
    fitting = (
        Candidate(kernel, dispatch)
        for kernel, when, dispatch in written
        if when is None or when.dtype in (None, dtype)
    )
    generated = [] if op.as_op.reference == "javascript" else [Candidate(None, None)]
    return [*fitting, *generated]


def lowest_tier(closure: Closure, pin: str) -> Tier:
    """The lowest tier that any call under `pin` can run at."""
    pins = closure.reachable([pin])
    ops = (closure.nodes[each].entity for each in pins)
    overrides = [kernel.pin for op in ops for kernel in _overrides(closure, op)]
    tiers = (closure.nodes[each].trust or "unverified" for each in (*pins, *overrides))
    return lowest(tiers) or "unverified"


def _overrides(closure: Closure, op: Entity) -> Iterator[Kernel]:
    for pin in closure.overrides if isinstance(op.record, Op) else ():
        kernel = _kernel(closure, pin)
        target = closure.nodes[closure.nodes[pin].entity.uses[kernel.implements or ""].pin].entity
        if _meaning(target) == _meaning(op):
            yield kernel


def _kernel(closure: Closure, pin: str) -> Kernel:
    record = closure.nodes[pin].entity.record
    assert isinstance(record, Kernel)
    return record


def _meaning(op: Entity) -> object:
    """What must be the same for one kernel to serve two versions of an op."""
    record = op.record
    assert isinstance(record, Op)
    reference = op.files[source_name(record) or ""]
    return record.name, record.inputs, record.outputs, record.attrs, record.where, reference
