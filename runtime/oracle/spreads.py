"""Interval arithmetic that tells whether the range of f32, and not its digits, can change a result.

The grammar's functions are monotonic between 0, ±1 and the infinities, or else are named here. So
the ends of each of those stretches stand for all values between them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from scellis.entities.grammar.formula import INTEGERS, Kind
from scellis.entities.grammar.syntax import COMPARISONS
from scellis.runtime.oracle.functions import FUNCTIONS, Array

TINY, LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)

_NEGLIGIBLE = 1e-25  # as an absolute error
_ROUNDING = 1e-6  # as a relative one
_LAST_PLACE = 2.0**-24
_MARKS = (1 - _LAST_PLACE, 1.0, 1 + 2 * _LAST_PLACE, TINY * (1 - _ROUNDING), LARGEST * 1.001)
# They leave even float64's range, and an infinity or 0 would hide the values on the way there.
_STEEP = {"*", "/", "pow", "exp", "exp2", "expm1", "sinh", "cosh", "sigmoid", "softplus"}
_NEAR_A_ROOT = 1e-9  # how near an f32 comes to a multiple of π/2


class OutOfRangeError(Exception):
    """An overflow or an underflow may change a value by more than a negligible amount."""


class Spread(NamedTuple):
    """What a value may be in float64. NaN is left out, since no range is to blame for it."""

    points: Array
    slack: float = 0.0  # how much an underflow may have taken off it

    @property
    def sizes(self) -> Array:
        return np.abs(self.points[_is_regular(self.points)])

    @property
    def most(self) -> float:
        return float(self.sizes.max(initial=0))

    def in_f32(self) -> Array:
        sizes = np.maximum(np.abs(self.points) - self.slack, 0)
        return _overflowed(np.copysign(sizes, self.points))


def spread(*values: Array | float, slack: float = 0.0) -> Spread:
    """For each sign, all from the least finite size to the greatest; and any 0 or infinity."""
    given = np.concatenate([np.ravel(each) for each in values], dtype=np.float64)
    points = [special for special in (0.0, np.inf, -np.inf) if (given == special).any()]
    regular = given[_is_regular(given)]
    for sign in (1, -1):
        if (sizes := sign * regular[sign * regular > 0]).size:
            low, high = sizes.min(), sizes.max()
            slack = max(slack, TINY) if low < TINY else slack
            marks = [mark for mark in (*_MARKS, slack) if low < mark < high]
            points += [sign * size for size in {low, high, *marks}]
    if slack > _NEGLIGIBLE:
        raise OutOfRangeError
    return Spread(np.array(points), slack)


def either(*spreads: Spread) -> Spread:
    return spread(*(each.points for each in spreads), slack=max(each.slack for each in spreads))


@np.errstate(all="ignore")
def applied(op: str, kind: Kind, *args: Spread) -> Spread:
    function = FUNCTIONS[op] if op != "cast" else np.trunc if kind in INTEGERS else np.positive
    grids = np.meshgrid(*(each.points for each in args))
    exact = np.asarray(function(*grids), np.float64)
    ranged = np.asarray(function(*np.meshgrid(*(each.in_f32() for each in args))), np.float64)
    regular = np.logical_and.reduce([_is_regular(each) for each in grids])
    held, ranged = _overflowed(exact), _overflowed(ranged)
    errors = np.abs(held - ranged)[~np.isclose(ranged, held, _ROUNDING, 0, equal_nan=True)]
    slack = float(np.nan_to_num(errors, nan=np.inf).max(initial=0))
    found = spread(exact, _between(op, args, exact[regular]), slack=slack)
    if (span := INTEGERS.get(kind)) and not all(span[0] <= x <= span[-1] for x in found.points):
        return spread(span[0], max(span[0], -1), 0, 1, span[-1])  # It wraps, or saturates.
    return found


def squared(kind: Kind, value: Spread) -> Spread:
    """Unlike a product of two such values, it is never negative."""
    size = applied("abs", kind, value)
    return applied("*", kind, size, size)


def reduced(how: str, kind: Kind, term: Spread, count: int) -> Spread:
    if how == "prod":
        return folded(partial(applied, "*", kind), term, count)
    if how != "sum":
        return term
    if term.most * count > LARGEST and term.points.min() < 0 < term.points.max():
        raise OutOfRangeError  # A partial sum may overflow where the whole doesn't.
    with np.errstate(over="ignore"):
        all_terms = spread(term.points, term.points * count, slack=term.slack * count)
    return either(all_terms, applied("+", kind, term, term)) if count > 1 else term


def folded(combine: Callable[[Spread, Spread], Spread], term: Spread, count: int) -> Spread:
    """Up to `count` terms, in any grouping."""
    total = term
    for digit in f"{count:b}"[1:]:
        total = either(total, combine(total, total))
        if digit == "1":
            total = either(total, combine(total, term))
    return spread(total.points, slack=combine(total, total).slack) if count > 1 else term


def _between(op: str, args: tuple[Spread, ...], results: Array) -> Array:
    """What a function may give besides its results at the points."""
    if not results.size or all(each.points.size == 1 for each in args):
        return np.empty(0)
    least = [float(each.sizes.min()) for each in args]
    if op in COMPARISONS:
        return np.array([0.0, 1.0])
    if op in {"+", "-"} and results.min() <= 0 <= results.max():
        sizes = [max(least) * _LAST_PLACE]
    elif op in {"sin", "cos", "tan"}:
        sizes = [_NEAR_A_ROOT, 1 / _NEAR_A_ROOT if op == "tan" else 1]
    elif op == "%":
        sizes = [min(least) * _LAST_PLACE, args[1].most]
    elif op == "//":
        sizes = [1]
    elif op == "pow" and args[0].points.min() < 0 and args[1].points.size > 1:
        sizes = _within_f64(np.power.outer(args[0].sizes, args[1].points)).ravel().tolist()
    else:
        return _within_f64(results) if op in _STEEP else np.empty(0)
    return np.array([0.0, *sizes, *np.negative(sizes)])


def _within_f64(values: Array) -> Array:
    return np.asarray(np.copysign(np.clip(np.abs(values), 1e-300, 1e300), values))


def _is_regular(values: Array) -> Array:
    return np.asarray(np.isfinite(values) & (values != 0))


def _overflowed(values: Array) -> Array:
    return np.where(np.abs(values) > LARGEST, np.copysign(np.inf, values), values)
