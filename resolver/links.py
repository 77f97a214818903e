"""The checks that need pins: what an entity says of those that it uses must be true of them."""

from collections.abc import Iterator, Mapping

from scellis.entities.draft import CallSite, Draft
from scellis.entities.entity import Entity, as_called
from scellis.entities.errors import Problem
from scellis.entities.roles.table import role_of
from scellis.entities.schema.records import Block, Record, Runnable
from scellis.entities.trust import Effect
from scellis.resolver.closure import Node

Nodes = Mapping[str, Node]


def link_problems(entity: Entity, nodes: Nodes, draft: Draft) -> list[Problem]:
    record = entity.record
    callees = {ref: as_called(nodes[use.pin].entity.record) for ref, use in entity.uses.items()}
    if role := role_of(record.taxonomy):
        used = {ref: nodes[use.pin].entity.record for ref, use in entity.uses.items()}
        if faults := list(role.link_faults(record, used)):
            return [draft.written.problem(fault) for fault in faults]
    if isinstance(record, Block):
        problems = [
            draft.place_of(call).problem("record", message, hint)
            for call in draft.calls
            for message, hint in _call_faults(call, callees[call.ref])
        ]
        problems += _effect_problems(entity, nodes, draft)
        if problems or not record.graph:
            return problems
    from scellis.resolver.record_links import record_link_faults

    return [draft.written.problem(fault) for fault in record_link_faults(entity, nodes)]


def effect_chain(pin: str, effect: Effect, nodes: Nodes) -> list[str]:
    """The calls from `pin` down to an entity that has the effect and no callee with it."""
    chain = [pin]
    while bringers := [
        use.pin for use in nodes[chain[-1]].entity.uses.values() if effect in nodes[use.pin].effects
    ]:
        chain.append(min(bringers))
    return chain


def _effect_problems(entity: Entity, nodes: Nodes, draft: Draft) -> Iterator[Problem]:
    for effect in nodes[entity.pin].effects:
        if effect not in entity.effects:
            chain = effect_chain(entity.pin, effect, nodes)
            call = next(each for each in draft.calls if entity.uses[each.ref].pin == chain[1])
            where = f" (called at {place})" if (place := str(draft.place_of(call))) else ""
            message = (
                f"{entity.record.name} doesn't declare the effect `{effect}`, but reaches it: "
                f"{chain[0]} -> {chain[1]}{where}" + "".join(f" -> {pin}" for pin in chain[2:])
            )
            hint = f"add {effect} to its `effects`, or remove the call"
            yield draft.written.place(("effects",)).problem("effects", message, hint)


def _call_faults(call: CallSite, callee: Record) -> Iterator[tuple[str, str]]:
    if not isinstance(callee, Runnable):
        yield f"{callee.pin} is a {callee.taxonomy}, which can't be called", "call its op"
    elif call.arguments is not None:
        # A body's last argument may be the attrs.
        most = len(callee.inputs) + (not call.field)
        if not sum(not port.optional for port in callee.inputs) <= call.arguments <= most:
            names = ", ".join(port.name + "?" * port.optional for port in callee.inputs)
            message = f"{callee.pin} takes the inputs ({names}), but is given {call.arguments}"
            yield message, "pass its inputs in that order, and attrs by name"
