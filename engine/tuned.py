"""Core's tuned kernels: which join a run, and which of them a call tries.

Core ops list no kernels, so these are in no lock, and a new one changes no digest.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from scellis.engine.kernels import admitted, is_tuned
from scellis.entities.blobs import Blobs, open_blob
from scellis.entities.calls.binding import Binding
from scellis.entities.entity import Entity
from scellis.entities.schema.records import Kernel
from scellis.packs.builtins import core
from scellis.resolver.closure import Closure, Node
from scellis.resolver.source import Release
from scellis.runtime.host import Candidate
from scellis.runtime.workers.forks import no_fork

if TYPE_CHECKING:
    from scellis.proofs.admission import Admitter


def with_tuned(closure: Closure, mode: str = "prod") -> Closure:
    """With those for its core ops, unless the mode's results must not depend on a timing."""
    if not any(node.origin == "core" for node in closure.nodes.values()):
        return closure
    tuned = {
        each.entity.pin: Node(each.entity, each.origin, each.pack, each.tiers[-1], each.tiers[-1])
        for each in _kernels()
        if mode != "debug" and _may_serve(each.entity, closure, mode)
    }
    others = tuple(pin for pin in closure.overrides if not is_tuned(closure, pin))
    if not tuned and others == closure.overrides:
        return closure
    read = Blobs(partial(open_blob, closure.read), core().blobs)
    return replace(
        closure, nodes={**closure.nodes, **tuned}, read=read, overrides=(*others, *tuned)
    )


def candidates(
    closure: Closure,
    pin: str,
    binding: Binding,
    features: Collection[str],
    admitter: Callable[[], "Admitter"],
) -> list[Candidate]:
    """The admitted kernels. Of the tuned ones, those that beat the generated, the fastest first."""
    found = admitted(closure, pin, binding, features)
    if not (tuned := [each for each in found if each and is_tuned(closure, each)]):
        return found
    ahead = [each for each in found if each and each not in tuned]
    if any(admitter().admit(closure, pin, each, binding).refusal is None for each in ahead):
        return [*ahead, None]  # An override takes the call, so a race would be wasted.
    with no_fork:
        from scellis.proofs.rivals import faster

    return [*ahead, *faster(admitter().prover, closure, pin, tuned, binding), None]


@cache
def _kernels() -> list[Release]:
    releases = (core().releases[pin] for pin in core().newest.values())
    return [each for each in releases if isinstance(each.entity.record, Kernel)]


def _may_serve(kernel: Entity, closure: Closure, mode: str) -> bool:
    ((pin, digest),) = kernel.uses.values()
    if (op := closure.nodes.get(pin)) is None or op.entity.digest != digest:
        return False
    return (mode, "deterministic") not in op.entity.as_op.determinism.items()
