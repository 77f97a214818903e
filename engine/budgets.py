"""How much time and memory a run gets by default."""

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
