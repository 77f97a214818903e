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
    return longer(BUDGETS[tier], sum(getattr(each, "nbytes", 0) for each in inputs))


def longer(budget: Budget, size: int) -> Budget:
    """Honest work grows with its tensors: each whole MiB of them earns the time again."""
    most = max(budget.seconds, BUDGETS["official"].seconds)
    return budget._replace(seconds=min(budget.seconds * (1 + size // MIB), most))
