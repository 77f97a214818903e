"""Bounds on a reference's integer values for one call. No I/O.

They tell how long its loops run, and which part of an input a part of the output reads.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from itertools import product

from scellis.entities.grammar.formula import Formula, Node

Ends = tuple[int, int]  # both count

_ANY: Ends = (-(2**31), 2**31 - 1)
_MONOTONIC: dict[str, Callable[..., int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "neg": operator.neg,
    "min": min, "max": max, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge, "not": operator.not_, "and": operator.and_, "or": operator.or_,
    "cast": int,
}  # fmt: skip
_EXACT: dict[str, Callable[..., int]] = {"==": operator.eq, "!=": operator.ne, "abs": abs}


def bounds_of(
    formula: Formula, params: Mapping[str, float], indices: Mapping[str, Ends]
) -> list[Ends]:
    """For each node. An index that is not given may have any value from 0 up."""
    found: list[Ends] = []
    for node in formula.nodes:
        ends = _ANY
        if node.op == "index":
            ends = indices.get(node.value, (0, _ANY[1]))
        elif node.kind in {"i32", "bool"} and node.op in {"const", "param"}:
            ends = (int(node.value if node.op == "const" else params.get(node.value, 0)),) * 2
        elif node.args and all(formula.nodes[arg].kind in {"i32", "bool"} for arg in node.args):
            ends = _combined(node, [found[arg] for arg in node.args])
        if ends[0] < _ANY[0] or ends[1] > _ANY[1]:  # It may wrap.
            ends = _ANY
        found.append((0, 1) if node.kind == "bool" and ends == _ANY else ends)
    return found


def iterations(formula: Formula, numbers: Iterable[int], bounds: list[Ends]) -> int:
    """At most how often the loops among these nodes go round, their inner loops included."""
    loops = (formula.loops[number] for number in numbers if number in formula.loops)
    return sum(
        max(bounds[loop.extent][1], 0) * (1 + iterations(formula, loop.body, bounds))
        for loop in loops
    )


def hull(parts: Iterable[Ends]) -> Ends:
    lows, highs = zip(*parts, strict=True)
    return min(lows), max(highs)


def _combined(node: Node, args: list[Ends]) -> Ends:
    if node.op == "where":
        return hull(args[2 - truth] for truth in args[0])
    if node.op in {"//", "%"}:
        return _divided(node.op, *args)
    if node.op in _MONOTONIC:
        values = [int(_MONOTONIC[node.op](*corner)) for corner in product(*args)]
        return min(values), max(values)
    if node.op in _EXACT and all(low == high for low, high in args):
        return (int(_EXACT[node.op](*(low for low, _ in args))),) * 2
    return _ANY


def _divided(op: str, dividend: Ends, divisor: Ends) -> Ends:
    (low, high), (by, most) = dividend, divisor
    if by != most or by < 1:
        return _ANY
    if op == "//":
        return low // by, high // by
    return (low % by, high % by) if low // by == high // by else (0, by - 1)
