"""Whose gradient serves an op, and a closure that also holds the derived ops."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from msgspec import structs

from scellis.entities.blobs import Blobs, open_blob
from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, seal, source_name
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import GradientRule, Gradients, Op
from scellis.entities.trust import lowest
from scellis.resolver.closure import Closure, Node


def rules_for(closure: Closure, pin: str) -> list[str]:
    """The gradient rules that count for an op without a gradient, the preferred first."""
    op = closure.nodes[pin].entity
    if not isinstance(op.record, Op) or op.record.gradients.kind != "none":
        return []
    return [rule for rule in closure.rules if served_by(closure, rule).meaning == op.meaning]


def gradient_holders(closure: Closure, pin: str) -> list[str]:
    """The op itself if it has a gradient, else its rules; refuses if it has neither."""
    gradients = closure.nodes[pin].entity.as_op.gradients
    if holders := [pin] if gradients.kind != "none" else rules_for(closure, pin):
        return holders
    hint = "a `webir.gradient` entity can give an op one"
    raise ScellisError.of("failed", f"{pin} has no gradient: {gradients.reason!r}", hint)


def served_by(closure: Closure, holder: str) -> Entity:
    """The op that a gradient rule was written for; an op serves itself."""
    entity = closure.nodes[holder].entity
    if isinstance(entity.record, GradientRule):
        return closure.nodes[entity.uses[entity.record.implements].pin].entity
    return entity


def with_gradient(op: Op, holder: Entity) -> Op:
    """The op as if the holder's gradient were its own."""
    if not isinstance(rule := holder.record, GradientRule):
        return op
    if rule.block:
        gradients = Gradients(kind="graph", block=holder.uses[rule.block].pin)
    else:
        gradients = Gradients(kind="elementwise", vjp_rule=rule.vjp_rule)
    return structs.replace(op, gradients=gradients)


def with_derived_ops(closure: Closure) -> Closure:
    nodes = _Derivable(closure)
    return replace(closure, nodes=nodes, read=nodes.read)


class _Derivable(Mapping[str, Node]):
    """A derived op is made when its pin is looked up, and is not listed."""

    def __init__(self, closure: Closure) -> None:
        self._closure = closure
        self._derived: dict[str, Node] = {}
        self._references: dict[str, bytes] = {}
        self.read = Blobs(partial(open_blob, closure.read), self._references)

    def __getitem__(self, pin: str) -> Node:
        return self._closure.nodes.get(pin) or self._derived.get(pin) or self._derive(pin)

    def __iter__(self) -> Iterator[str]:
        return iter(self._closure.nodes)

    def __len__(self) -> int:
        return len(self._closure.nodes)

    def _source(self, pin: str) -> tuple[Op, str]:
        entity = self[pin].entity
        return entity.as_op, entity.source(self.read)

    def _derive(self, pin: str) -> Node:
        """A rule's op has the tier of the entity that states the rule."""
        from scellis.entities.derived.fused import Chain, fused_op
        from scellis.entities.derived.ops import RuleCall, plumbing, rule_op

        closure = self._closure
        if chain := Chain.named(pin):
            derived = fused_op(chain, self._source)
            trust = lowest(self[part.pin].trust or "unverified" for part in chain.parts)
        elif call := RuleCall.named(pin):
            holder, op = closure.nodes[call.holder], served_by(closure, call.holder)
            record = with_gradient(op.as_op, holder.entity)
            derived, trust = rule_op(call, record, op.source(closure.read)), holder.trust
        elif found := plumbing(pin):
            derived, trust = found, "official"
        else:
            raise KeyError(pin)
        digest = digest_of(reference := derived.reference.encode())
        self._references[digest] = reference
        entity = seal(derived.op, {source_name(derived.op) or "": digest}, {})
        return self._derived.setdefault(pin, Node(entity, trust=trust))
