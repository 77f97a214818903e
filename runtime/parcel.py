"""A part of a closure as plain data, to be sent to a worker whole."""

from collections.abc import Iterable
from typing import Any

from scellis.entities.entity import open_entity, source_name
from scellis.entities.schema.records import GradientRule
from scellis.resolver.closure import Closure, Node


def wrap(closure: Closure, pins: Iterable[str]) -> Any:
    """The entities that `pins` need, and their code."""
    nodes = [closure.nodes[pin] for pin in closure.reachable(pins)]
    sources = (node.entity.files.get(source_name(node.entity.record) or "") for node in nodes)
    members = [(node.entity.document, node.entity.digest, node.trust) for node in nodes]
    return members, {digest: closure.read(digest) for digest in sources if digest}


def unwrap(parcel: Any) -> Closure:
    """A gradient rule is in a parcel only by request, so it counts."""
    members, blobs = parcel
    nodes = [
        Node(open_entity(document, digest), trust=trust) for document, digest, trust in members
    ]
    rules = tuple(node.entity.pin for node in nodes if isinstance(node.entity.record, GradientRule))
    return Closure({node.entity.pin: node for node in nodes}, blobs.__getitem__, rules=rules)
