"""What the oracle works out from a formula alone, and so only once for a proof's many cases."""

from collections.abc import Iterable
from functools import lru_cache
from types import EllipsisType
from typing import NamedTuple

from scellis.entities.grammar.formula import Formula, Node
from scellis.runtime.oracle.functions import Array

_KEPT = 1024


class Move(NamedTuple):
    """From one list of axes to another."""

    order: tuple[int, ...]
    widening: tuple[slice | EllipsisType | None, ...]


class Step(NamedTuple):
    number: int
    node: Node
    args: list[tuple[int, Move | None]]  # of a read, only the positions
    spent: list[int]  # the values that no later step needs


@lru_cache(_KEPT)
def scheduled(formula: Formula, root: int) -> tuple[int, ...]:
    return tuple(formula.schedule(root))


@lru_cache(_KEPT)
def steps_of(formula: Formula, numbers: tuple[int, ...], kept: frozenset[int]) -> list[Step]:
    steps = {number: _step(formula, number) for number in numbers}
    last_use = {arg: number for number in numbers for arg in formula.needs(number)}
    for arg in last_use.keys() - kept:
        steps[last_use[arg]].spent.append(arg)
    return list(steps.values())


def align(value: Array, axes: Iterable[str], wanted: Iterable[str]) -> Array:
    """Give a value the wanted axes, in their order; those that it lacks are 1 long."""
    move = _move(tuple(axes), tuple(wanted))
    return moved_by(value, move) if move else value


def moved_by(value: Array, move: Move) -> Array:
    return value.transpose(move.order)[move.widening]


def _step(formula: Formula, number: int) -> Step:
    node, axes = formula.nodes[number], tuple(formula.free[number])
    count = {"read": len(node.args) // 2, "reduce": 0}.get(node.op, len(node.args))
    args = [(arg, _move(tuple(formula.free[arg]), axes)) for arg in node.args[:count]]
    return Step(number, node, args, [])


@lru_cache(_KEPT)
def _move(axes: tuple[str, ...], wanted: tuple[str, ...]) -> Move | None:
    if axes == wanted:
        return None
    order = tuple(axes.index(name) for name in wanted if name in axes)
    return Move(order, (*(slice(None) if name in axes else None for name in wanted), ...))
