"""Trust tiers and effects, the two things that add up over a closure."""

from collections.abc import Iterable
from typing import Literal, get_args

Tier = Literal["unverified", "community", "verified", "official"]
Effect = Literal["clock", "fs.read", "fs.write", "net", "random"]

TIERS: tuple[Tier, ...] = get_args(Tier)
EFFECTS: tuple[Effect, ...] = get_args(Effect)
RANK: dict[Tier, int] = {tier: rank for rank, tier in enumerate(TIERS)}
CTX_EFFECTS: dict[str, Effect] = {  # by the method of `ctx` that has it
    "fetch": "net",
    "readFile": "fs.read",
    "writeFile": "fs.write",
    "now": "clock",
    "random": "random",
}


def lowest(tiers: Iterable[Tier | None]) -> Tier | None:
    """The strictest tier. None stands for the workspace's own entities, which don't count."""
    return min(filter(None, tiers), key=RANK.__getitem__, default=None)
