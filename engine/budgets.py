"""How much time and memory a run gets by default."""

from collections.abc import Iterable
from typing import NamedTuple

from scellis.entities.limits import MIB
from scellis.entities.trust import Tier


class Budget(NamedTuple):
    seconds: float
    memory: int


BUDGETS: dict[Tier, Budget] = {
    "unverified": Budget(30, 4096 * MIB),
    "community": Budget(60, 4096 * MIB),
    "verified": Budget(300, 8192 * MIB),
    "official": Budget(600, 16384 * MIB),
}


def budget_for(tier: Tier, inputs: Iterable[object]) -> Budget:
    """Honest work grows with its tensors: each whole MiB of them earns the tier's time again."""
    budget = BUDGETS[tier]
    shares = 1 + sum(getattr(each, "nbytes", 0) for each in inputs) // MIB
    return budget._replace(seconds=min(budget.seconds * shares, BUDGETS["official"].seconds))
