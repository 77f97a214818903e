"""Holds each kernel against the op that lists it, or that it implements."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from scellis.entities.draft import Draft
from scellis.entities.entity import Entity, source_name
from scellis.entities.errors import Place, Problem
from scellis.entities.names import parse_ref
from scellis.entities.schema.kernel_fields import ListedKernel
from scellis.entities.schema.records import Kernel, Op, Record
from scellis.entities.schema.struct import Fault, FieldPath
from scellis.resolver.closure import Node

Meant = Callable[[str], Record | None]  # the record of a reference as written, if it is known


def kernel_problems(drafts: Iterable[Draft], nodes: Mapping[str, Node]) -> Iterator[Problem]:
    by_pin = _with_kernels(drafts)
    for pin in by_pin:
        yield from fit_problems(nodes[pin].entity, nodes, by_pin)


def fit_problems(
    entity: Entity, nodes: Mapping[str, Node], drafts: Mapping[str, Draft]
) -> Iterator[Problem]:
    """`drafts` is by pin. A published kernel has none: its proof holds its WGSL to a new op."""
    return _fit(drafts[entity.pin], lambda ref: nodes[entity.uses[ref].pin].entity.record, drafts)


def own_kernel_problems(drafts: Mapping[str, Draft]) -> Iterator[Problem]:
    """Where both the op and the kernel are among `drafts`, by id, so that no pin is needed."""

    def meant(written: str) -> Record | None:
        own = drafts.get((ref := parse_ref(written)).id)
        return own.record if own and ref.version in (None, own.record.version) else None

    by_pin = _with_kernels(drafts.values())
    for draft in by_pin.values():
        yield from _fit(draft, meant, by_pin)


def _with_kernels(drafts: Iterable[Draft]) -> dict[str, Draft]:
    return {each.record.pin: each for each in drafts if isinstance(each.record, Kernel | Op)}


def _fit(draft: Draft, meant: Meant, own: Mapping[str, Draft]) -> Iterator[Problem]:
    record = draft.record
    if isinstance(record, Op):
        yield from _listing_problems(record, draft, meant, own)
    elif isinstance(record, Kernel) and record.implements:
        op = meant(record.implements)
        if isinstance(op, Op):
            yield from _problems(op, record, draft, draft, None, ())


def _listing_problems(
    op: Op, draft: Draft, meant: Meant, own: Mapping[str, Draft]
) -> Iterator[Problem]:
    dtypes: dict[str, set[str | None]] = {}
    for index, listed in enumerate(op.listed_kernels):
        if (kernel := meant(listed.id)) is None:
            continue
        pin, path = kernel.pin, ("kernels", "forward", index)
        dtype, before = listed.when.dtype if listed.when else None, dtypes.setdefault(pin, set())
        if before and (dtype is None or before & {dtype, None}):
            message = f"{pin} is already listed for this dtype, and has one proof for it"
            hint = "choose with `where(…)` in its `dispatch` or `overrides`"
            yield draft.written.problem(Fault(path, message, hint))
        elif isinstance(kernel, Kernel) and not kernel.implements:
            yield from _problems(op, kernel, own.get(pin), draft, listed, path)
        before.add(dtype)


def _problems(
    op: Op,
    kernel: Kernel,
    own: Draft | None,
    user: Draft,
    listed: ListedKernel | None,
    path: FieldPath,
) -> Iterator[Problem]:
    """`own` is the kernel's draft, and `user` that of the record which names both."""
    from scellis.entities.calls.sized import at_bound
    from scellis.entities.checks.cases import skip_faults
    from scellis.entities.checks.kernel_fit import kernel_misfits
    from scellis.entities.kernels.recipes import merged
    from scellis.entities.kernels.values import Misfit

    op = at_bound(op)
    misfits = kernel_misfits(op, own.source if own else None, merged(kernel, listed))
    for at, message, hint in (*misfits, *map(Misfit._make, skip_faults(kernel.skips, op))):
        if isinstance(at, int):
            file = (own or user).written.beside(source_name(kernel) or "")
            yield Place(file, at).problem("record", message, hint)
        elif at[0] != "skips" and getattr(listed, str(at[0]), None):
            yield user.written.problem(Fault((*path, *at), message, hint))
        elif own:
            yield own.written.problem(Fault(at, message, hint))
        else:
            yield user.written.problem(Fault((*path, "id"), message, hint))
