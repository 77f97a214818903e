"""The order in which kernels are tried for an op, and so the tiers that a run can reach."""

from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from scellis.entities.calls.binding import Binding
from scellis.entities.entity import Entity, as_called
from scellis.entities.kernels.recipes import admits, merged
from scellis.entities.schema.kernel_fields import Recipe, When
from scellis.entities.schema.records import Kernel, Op
from scellis.entities.schema.signature import DType
from scellis.entities.trust import Tier, lowest
from scellis.resolver.closure import Closure, Node
from scellis.resolver.gradient_rules import rules_for
from scellis.runtime.host import Candidate

Source = Literal["workspace", "installed", "tuned", "op", "generated"]


class Offer(NamedTuple):
    """A kernel that could serve an op. No entity stands for the generated one."""

    source: Source
    node: Node | None = None
    recipe: Recipe = Recipe()

    @property
    def when(self) -> When | None:
        return self.recipe.when

    @property
    def pin(self) -> Candidate:
        return self.node.entity.pin if self.node else None

    @property
    def name(self) -> str:
        return self.node.entity.record.name if self.node else "generated"

    @property
    def reason(self) -> str:
        return _REASONS[self.source].format(pack=self.node and self.node.pack)

    def is_for(self, dtype: DType | None) -> bool:
        return self.when is None or self.when.dtype in (None, dtype)


_REASONS: dict[Source, str] = {
    "workspace": "this workspace's own override",
    "installed": "an override from {pack}, which [requires] names",
    "tuned": "core's own, for the large calls at whose size it was measured fastest on this device",
    "op": "a kernel that the op lists",
    "generated": "generated from the op's reference",
}


def offers(closure: Closure, pin: str) -> list[Offer]:
    """Overrides, then core's tuned kernels or those that the op lists, then the generated one."""
    op, found = closure.nodes[pin].entity, []
    for kernel in _overrides(closure, op):
        node = closure.nodes[kernel.pin]
        if not is_tuned(closure, kernel.pin):
            source: Source = "workspace" if node.origin == "workspace" else "installed"
            found.append(Offer(source, node, merged(kernel)))
        elif pin in node.entity.needs:  # Another op with the same meaning has other promises.
            found.append(Offer("tuned", node, merged(kernel)))
    for listed in op.as_op.listed_kernels:
        own = _kernel(closure, op.uses[listed.id].pin)
        found.append(Offer("op", closure.nodes[own.pin], merged(own, listed)))
    return found if op.as_op.reference == "javascript" else [*found, Offer("generated")]


def is_tuned(closure: Closure, kernel: str) -> bool:
    return closure.nodes[kernel].origin == "core"


def admitted(
    closure: Closure, pin: str, binding: Binding, features: Collection[str]
) -> list[Candidate]:
    """The offers whose `when` admits this call, on a device with these features."""
    return [each.pin for each in offers(closure, pin) if admits(each.when, binding, features)]


def reason_for(closure: Closure, pin: str, kernel: str | None) -> str | None:
    """Why this kernel served a call, and which came before it. A block has no kernel."""
    if kernel is None or not isinstance(as_called(closure.nodes[pin].entity.record), Op):
        return None
    ranked = offers(closure, pin)
    ahead = list(takewhile(lambda offer: offer.name != kernel, ranked))
    if len(ahead) == len(ranked):
        return "the oracle, since there is no device, a tensor is empty or no kernel takes the call"
    reasons = [(served := ranked[len(ahead)]).reason]
    if names := ", ".join(_with_conditions(each) for each in ahead if each.source != "tuned"):
        reasons.append(f"passed over, by its `when` or as `notes` says: {names}")
    if served.source != "tuned" and any(each.source == "tuned" for each in ahead):
        reasons.append("no tuned kernel of core's fits this call and measured faster here")
    return "; ".join(reasons if reasons[1:] else [*reasons, "no kernel ranks higher"])


def lowest_tier(closure: Closure, pin: str) -> Tier:
    """The lowest tier that any call under `pin` can run at."""
    pins = closure.reachable([pin])
    pins = closure.reachable([*pins, *(rule for each in pins for rule in rules_for(closure, each))])
    ops = (closure.nodes[each].entity for each in pins)
    overrides = [kernel.pin for op in ops for kernel in _overrides(closure, op)]
    tiers = (closure.nodes[each].trust or "unverified" for each in (*pins, *overrides))
    return lowest(tiers) or "unverified"


def _with_conditions(offer: Offer) -> str:
    conditions = (*offer.when.where, *offer.when.features) if offer.when else ()
    return f"{offer.name} (needs {' and '.join(conditions)})" if conditions else offer.name


def _overrides(closure: Closure, op: Entity) -> Iterator[Kernel]:
    for pin in closure.overrides if isinstance(op.record, Op) else ():
        kernel = _kernel(closure, pin)
        target = closure.nodes[closure.nodes[pin].entity.uses[kernel.implements or ""].pin].entity
        if target.meaning == op.meaning:
            yield kernel


def _kernel(closure: Closure, pin: str) -> Kernel:
    record = closure.nodes[pin].entity.record
    assert isinstance(record, Kernel)
    return record
