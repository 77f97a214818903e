"""Whole inputs at one extreme, as a mask leaves them: only these lie past a fold's start value."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.schema.signature import FLOATS
from scellis.proofs.cases.values import Random
from scellis.proofs.tolerance import Array
from scellis.runtime.extremes import ORDINARY, as_held, finite

Level = Literal["far", "enormous", "limit", "inf"]

_ENORMOUS = 1e35
# Unequal values keep a variance meaningful, and a softmax steady when they move a little.
_SPREADS: dict[Level, float] = {"far": 3, "enormous": 3}


class Fill(NamedTuple):
    level: Level
    signs: dict[str, int]  # of the inputs that it fills

    @property
    def label(self) -> str:
        sides = ((name, "low" if sign < 0 else "high") for name, sign in self.signs.items())
        return ",".join(f"{name}={side}_{self.level}" for name, side in sides)

    @property
    def is_guarded(self) -> bool:
        """Whether a run can keep a kernel from such values."""
        return self.level != "far"


def fills(binding: Binding) -> Iterator[Fill]:
    """Each input alone. Then all together, since a product reaches further than its factors."""
    names = [name for name, view in binding.inputs.items() if view.dtype != "bool"]
    for name in names:
        for sign in (-1, 1):
            yield from (Fill(level, {name: sign}) for level in _levels(binding, name, sign))
    for first, rest in ((-1, -1), (-1, 1), (1, 1)) if len(names) > 1 else ():
        yield Fill("far", dict.fromkeys(names, rest) | {names[0]: first})


def filled(
    binding: Binding, arrays: dict[str, Array], fill: Fill, random: Random
) -> dict[str, Array]:
    made = {}
    for name, sign in fill.signs.items():
        array, dtype = arrays[name], binding.inputs[name].dtype
        if dtype in FLOATS:
            sizes = {"far": ORDINARY[dtype], "enormous": _ENORMOUS, "limit": finite(dtype)[1]}
            spread = random.uniform(1, _SPREADS.get(fill.level, 1), array.shape)
            values = sign * sizes.get(fill.level, math.inf) * spread
        else:
            limits = np.iinfo(array.dtype)
            values = np.full(array.shape, limits.min if sign < 0 else limits.max)
        made[name] = np.asarray(np.clip(values, *_domain(binding, name)), array.dtype)
    return arrays | made


def _levels(binding: Binding, name: str, sign: int) -> Iterator[Level]:
    yield "far"
    dtype, end = binding.inputs[name].dtype, sign * _domain(binding, name)[sign > 0]
    if dtype in FLOATS and end > ORDINARY[dtype]:
        if dtype == "f32":
            yield "enormous"
        yield "limit"
        if end == math.inf:
            yield "inf"


def _domain(binding: Binding, name: str) -> tuple[float, float]:
    return as_held(binding.domains.get(name, (-math.inf, math.inf)), binding.inputs[name].dtype)
