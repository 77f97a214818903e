"""Input values for a case, by regime. All are finite: WGSL leaves the others open."""

import hashlib
from collections.abc import Callable
from math import prod
from typing import Literal

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.views import Shape, View
from scellis.proofs.tolerance import Array
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.oracle.evaluating import from_abi

Regime = (
    Literal["normal", "wide", "tiny", "huge", "zeros", "ties", "negative", "positive"]
    | Literal["rising", "falling", "unit", "offset"]
)
Random = np.random.Generator

# Above any normal draw, yet low enough that a sum of exponentials doesn't lose its other terms.
_PEAK = 7
_TIES = np.array([-2.5, -1, -0.5, 0, 0.5, 1, 1.5, 2])
# Powers of ten. The cube of a huge f32 is still finite.
_DECADES = {"f32": {"tiny": (-12, -1), "huge": (2, 12)}, "f16": {"tiny": (-3, -1), "huge": (2, 4)}}
# The square of each has no digit left for a spread of 1. Neighbouring integers there share an f32.
_OFFSETS = {"f32": 1000, "f16": 60, "integer": 2**26}
_SHAKE = 1 / 64


def seeded(*words: object) -> Random:
    return np.random.default_rng(list(hashlib.sha256(repr(words).encode()).digest()))


def draw(binding: Binding, regime: Regime, random: Random) -> dict[str, Array]:
    """An array for each input, in the caller's layout."""
    reach = max(binding.symbols.values(), default=0)
    return {name: _tensor(view, regime, reach, random) for name, view in binding.inputs.items()}


def nudged(arrays: dict[str, Array], random: Random) -> dict[str, Array]:
    """Each float moved up or down by about two units in its last place, in float64."""
    return {
        name: array
        * (1 + random.choice([-2.0, 2.0], array.shape) * float(np.finfo(array.dtype).eps))
        if array.dtype.kind == "f"
        else array
        for name, array in arrays.items()
    }


def shaken(arrays: dict[str, Array], random: Random) -> dict[str, Array]:
    """Each float moved up or down by a small share of a unit spread, in float64."""
    return {
        name: array + random.choice([-_SHAKE, _SHAKE], array.shape)
        if array.dtype.kind == "f"
        else array
        for name, array in arrays.items()
    }


def _tensor(view: View, regime: Regime, reach: int, random: Random) -> Array:
    dtype = NUMPY_DTYPES[view.dtype]
    if regime == "unit":
        values = _near_one(view, random)
    elif view.dtype == "bool":
        values = random.random(view.own_shape) < _TRUE_SHARE.get(regime, 0.5)
    elif view.dtype in _DECADES:
        values = _floats(view, regime, random)
    else:
        values = _integers(view, regime, reach, random)
    values = np.array(values, dtype)
    if values.dtype.kind == "f":  # A device may take a subnormal number for zero.
        values[np.abs(values) < np.finfo(dtype).tiny] = 0
    if regime in ("rising", "falling"):
        _plant_extremes(values, view, regime == "rising", reach, random)
    return from_abi(values, view)


_TRUE_SHARE = {"zeros": 0.1, "positive": 0.9}


def _floats(view: View, regime: Regime, random: Random) -> Array:
    shape = view.own_shape
    if regime in ("tiny", "huge"):
        low, high = _DECADES[view.dtype][regime]
        # One size for each element of "...": terms of mixed sizes would hide the small ones.
        sizes = 10 ** random.uniform(low, high, view.own_batch + (1,) * len(view.sizes))
        return sizes * random.uniform(-1, 1, shape)
    if regime == "offset":
        return _OFFSETS[view.dtype] + _normal(random, shape)
    return _PLAIN_FLOATS.get(regime, _normal)(random, shape)


def _near_one(view: View, random: Random) -> Array:
    """Factors whose product stays moderate however long it is, with 2 first and 3 last."""
    length = prod(view.sizes)
    rows = np.ones((prod(view.own_batch), length))
    if view.dtype in _DECADES:
        rows *= np.exp(random.standard_normal(rows.shape) / length**0.5)
    if view.dtype != "u32":
        rows *= random.choice([-1, 1], rows.shape)
    rows[:, 0] *= 2
    rows[:, -1] *= 3
    return rows.reshape(view.own_shape)


def _normal(random: Random, shape: Shape) -> Array:
    return random.standard_normal(shape, np.float32)


_PLAIN_FLOATS: dict[Regime, Callable[[Random, Shape], Array]] = {
    "wide": lambda random, shape: random.uniform(-100, 100, shape),
    "zeros": lambda random, shape: _normal(random, shape) * _sparse(random, shape),
    "ties": lambda random, shape: random.choice(_TIES, shape),
    "negative": lambda random, shape: random.uniform(-20, -0.25, shape),
    "positive": lambda random, shape: random.uniform(0.5, 1.5, shape),
}


def _sparse(random: Random, shape: Shape) -> Array:
    """Mostly false, and wholly false in about half of the rows."""
    rows = random.random((*shape[:-1], 1)[: len(shape)]) < 0.5 if len(shape) > 1 else True
    return (random.random(shape) < 0.5) & rows


def _integers(view: View, regime: Regime, reach: int, random: Random) -> Array:
    """The usual integers reach as far as the largest dimension, since they may be indices."""
    limits = np.iinfo(NUMPY_DTYPES[view.dtype])
    low, high = {
        "wide": (-40_000, 40_000),
        "huge": (limits.min, limits.max),
        "tiny": (-1, 1),
        "ties": (-3, 3),
        "zeros": (0, 1),
        "negative": (-20, -1 if limits.min else 20),
        "positive": (1, 3),
        "offset": (_OFFSETS["integer"], _OFFSETS["integer"] + 6),
    }.get(regime, (-9, max(9, reach - 1)))
    return random.integers(max(low, limits.min), high, view.own_shape, endpoint=True)


def _plant_extremes(values: Array, view: View, rising: bool, reach: int, random: Random) -> None:
    """Put the least value first and the greatest last, or the reverse, taking turns along "..."."""
    rows = values.reshape(-1, prod(view.sizes)) if view.sizes else values.reshape(1, -1)
    up = (np.arange(len(rows)) % 2 == 0) == rising
    if view.dtype == "bool" and view.sizes:  # A tie would hide the last from `any` and `all`.
        rows[:2] = ~up[:2, None]
    for end, high in ((0, ~up), (-1, up)):
        if values.dtype.kind == "f":
            rows[:, end] = np.where(high, 1, -1) * (_PEAK + random.random(len(rows)))
        elif values.dtype.kind == "b":
            rows[:, end] = high
        else:
            rows[:, end] = np.where(high, max(10, reach), -10 * (values.dtype.kind == "i"))
