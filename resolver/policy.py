"""What a workspace's `[policy]` refuses of a closure. It holds for old pins as for new ones."""

from collections.abc import Iterator

from scellis.entities.errors import Problem
from scellis.entities.trust import RANK, Tier
from scellis.resolver.graph import nearest_parents
from scellis.resolver.resolve import Resolution


def trust_problems(resolution: Resolution, min_trust: Tier) -> Iterator[Problem]:
    nodes = resolution.nodes
    low = [pin for pin, node in nodes.items() if node.trust and RANK[node.trust] < RANK[min_trust]]
    if not low:
        return
    parents = nearest_parents(resolution.roots.values(), lambda pin: nodes[pin].entity.needs)
    for pin in sorted(low):
        message = f"{pin} is {nodes[pin].trust}, below the policy's min_trust of {min_trust}"
        if parent := parents[pin]:
            message += f"; {parent} uses it"
        yield Problem("policy", message, hint="stop using it, or lower `min_trust` in scellis.toml")
