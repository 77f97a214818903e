"""What must be proven of a set of entities, and what receipts earn them. No I/O."""

from collections.abc import Iterable, Iterator

from scellis.entities.entity import Entity
from scellis.entities.kernels.recipes import is_conditional, merged
from scellis.entities.schema.kernel_fields import When
from scellis.entities.schema.records import GradientRule, Kernel, Op, Reducer
from scellis.entities.schema.signature import DType
from scellis.proofs.cases.settings import kernel_dtypes
from scellis.proofs.receipts import FORMAT, Obligation, Receipt
from scellis.resolver.closure import Closure
from scellis.resolver.gradient_rules import served_by


def obligations(closure: Closure, pins: Iterable[str]) -> list[Obligation]:
    """For an op: each listed kernel, the generated one for each dtype that they leave, and the
    gradient. For a kernel, a backward block or a gradient rule: its own part of that. For a
    reducer: its laws, and its tree reduction."""
    return list(dict.fromkeys(each for due in _by_pin(closure, pins).values() for each in due))


def unmet(due: Iterable[Obligation], receipts: Iterable[Receipt]) -> list[Obligation]:
    """The obligations for which no receipt says that these very digests passed, on any device."""
    met = {
        receipt.obligation
        for receipt in receipts
        # Where a device lacks a dtype, the oracle stands in for the generated kernel.
        if receipt.format == FORMAT
        and (receipt.passed or (receipt.outcome == "skipped" and not receipt.obligation.subject))
    }
    return [each for each in due if each not in met]


def earned(closure: Closure, pins: Iterable[str], receipts: Iterable[Receipt]) -> set[str]:
    """Those of the pins that have something to prove, and passed it all."""
    passed = {receipt.obligation for receipt in receipts if receipt.passed}
    return {pin for pin, due in _by_pin(closure, pins).items() if due and passed.issuperset(due)}


def kernel_obligation(op: Entity, kernel: Entity | None, dtype: DType) -> Obligation:
    if kernel is None:
        return Obligation("kernel", op.pin, op.digest, dtype=dtype)
    return Obligation("kernel", op.pin, op.digest, kernel.pin, kernel.digest, dtype)


def _by_pin(closure: Closure, pins: Iterable[str]) -> dict[str, list[Obligation]]:
    due = {pin: list(_own(closure, closure.nodes[pin].entity)) for pin in pins}
    # A listed kernel or a backward block doesn't know its op, so it is found from the op's side.
    # The ops that were asked for go first: what other ops make of it is not its author's affair.
    for ops in (due, closure.nodes):
        waiting = {pin for pin, own in due.items() if not own}
        for pin in ops if waiting else ():
            for each in _own(closure, closure.nodes[pin].entity):
                if each.subject in waiting:
                    due[each.subject].append(each)
    return due


def _own(closure: Closure, entity: Entity) -> Iterator[Obligation]:
    record = entity.record
    if isinstance(record, Op):
        yield from _of_op(closure, entity, record)
    elif isinstance(record, Reducer):
        yield Obligation("laws", entity.pin, entity.digest)
        for dtype in kernel_dtypes(entity.as_op) if "associative" in record.laws else ():
            yield kernel_obligation(entity, None, dtype)
    elif isinstance(record, Kernel) and record.implements:
        op = closure.nodes[entity.uses[record.implements].pin].entity
        for dtype in _dtypes(op, record.when):
            yield kernel_obligation(op, entity, dtype)
    elif isinstance(record, GradientRule):
        op = served_by(closure, entity.pin)
        yield Obligation("gradient", op.pin, op.digest, entity.pin, entity.digest)


def _of_op(closure: Closure, op: Entity, record: Op) -> Iterator[Obligation]:
    served: set[DType] = set()
    for listed in record.listed_kernels:
        kernel = closure.nodes[op.uses[listed.id].pin].entity
        when = merged(kernel.record, listed).when if isinstance(kernel.record, Kernel) else None
        for dtype in _dtypes(op, when):
            if not is_conditional(when):
                served.add(dtype)
            yield kernel_obligation(op, kernel, dtype)
    for dtype in _dtypes(op, None):
        if dtype not in served and record.in_grammar:
            yield kernel_obligation(op, None, dtype)
    if op.backward:
        digest = closure.nodes[op.backward].entity.digest
        yield Obligation("gradient", op.pin, op.digest, op.backward, digest)
    elif record.gradients.kind != "none":
        yield Obligation("gradient", op.pin, op.digest)


def _dtypes(op: Entity, when: When | None) -> tuple[DType, ...]:
    if when and when.dtype:
        return (when.dtype,)
    return kernel_dtypes(op.as_op) if isinstance(op.record, Op) else ()
