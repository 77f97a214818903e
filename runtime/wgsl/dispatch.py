"""How a generated kernel shares out an output's work.

A *row* is one value of the indices that the output's reductions vary with; its other indices are
the row's *columns*. A row's reductions run once for all its columns. One invocation takes a short
row, and a whole workgroup takes a long one, which also keeps each invocation under the 65,535
loop iterations that Mesa 22 allows. Each has a text of its own, so that the first has no barrier.

In a contraction one invocation takes a *tile* of rows instead, and reads each operand once for it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

from scellis.entities.grammar.formula import Formula
from scellis.entities.grammar.reference import Output
from scellis.entities.schema.signature import BATCH, DType

WORKGROUP = 256
SMALL_WORKGROUP = 32  # Where each invocation has a loop, even few of them should reach every core.
BLOCK = 64  # Terms are summed in blocks: one long chain of additions would lose too many digits.
TILE = 8  # along each of two indices
LONG_ROW = 16_384  # loop iterations
LONE_ROW = 1000  # The same for a call's only row; every base proof has one of 1,021.
UNROLL = 4  # On a software adapter a loop's own upkeep costs more than a read.

_MOST_TILED_LINES = 1500  # A longer shader costs more to compile than it is likely to save.
_MOST_UNROLLED_LINES = 40
_COSTLY = {"exp", "exp2", "expm1", "log", "log1p", "pow", "sigmoid", "softplus", "tanh", "erf"}


class Plan(NamedTuple):
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    loops: tuple[int, ...]  # the outermost reductions that run once for a row
    running: tuple[int, ...]  # those whose range alone changes from column to column
    tiled: tuple[str, ...]  # the two indices of a tile, or none
    unrolled: bool = False
    kept: int | None = None  # a reduction whose terms wait in the output for their second use
    shared: bool = False  # whether a workgroup shares each row
    group: int = WORKGROUP  # invocations in a workgroup

    @property
    def reduces(self) -> bool:
        return bool(self.loops or self.running)

    def workgroups(self, sizes: Mapping[str, int]) -> int:
        """`sizes` has each index of the output."""
        rows = prod(-(-sizes[name] // (TILE if name in self.tiled else 1)) for name in self.rows)
        return rows if self.shared else -(-rows // self.group)

    def suited_to(self, sizes: Mapping[str, int], iterations: int) -> "Plan":
        """`iterations` counts those of one row's loops.

        Tiles suit neither rows that a workgroup shares, nor outputs that they'd mostly miss.
        """
        work = iterations + prod(sizes[name] for name in self.columns)
        is_lone = all(sizes[name] == 1 for name in self.rows)
        if work > (LONE_ROW if is_lone else LONG_ROW):
            return self._replace(tiled=(), shared=True)
        if prod(sizes[name] for name in self.tiled) >= 2 * TILE:
            return self._replace(unrolled=False)
        return self._replace(tiled=())


def grouped(plans: Sequence[Plan]) -> tuple[Plan, ...]:
    """One dispatch fills every output, so their plans agree on a workgroup's size."""
    if any(plan.shared for plan in plans) or not any(plan.reduces for plan in plans):
        return tuple(plans)
    return tuple(plan._replace(group=SMALL_WORKGROUP) for plan in plans)


def plan_output(formula: Formula, output: Output, dtype: DType) -> Plan:
    names, scheduled = (BATCH, *output.indices), formula.schedule(output.value)
    loops = [number for number in scheduled if number in formula.loops]
    varying = {name for number in loops for name in _term_indices(formula, number)}
    rows = tuple(name for name in names if name in varying or not loops)
    columns = tuple(name for name in names if name not in rows)
    running = tuple(number for number in loops if formula.free[number].keys() - varying)
    once = tuple(number for number in loops if number not in running)
    tiled = _tile(formula, scheduled, rows) if loops and set(columns) <= {BATCH} else ()
    is_flat = bool(once) and all(formula.loops[each].depth == 1 for each in once)
    lines = sum(len(formula.loops[each].body) for each in once)
    plan = Plan(rows, columns, once, running, tiled, is_flat and lines <= _MOST_UNROLLED_LINES)
    return plan._replace(kept=_kept(formula, output, plan)) if dtype == "f32" else plan


def _kept(formula: Formula, output: Output, plan: Plan) -> int | None:
    """A reduction over the columns whose term is costly, and needed again in each column."""
    scheduled = formula.schedule(output.value)
    for number in () if plan.running else plan.loops:
        loop = formula.loops[number]
        ops = {formula.nodes[each].op for each in loop.body}
        is_alike = plan.columns == (loop.over,) and output.indices.get(loop.over) == loop.extent
        is_float = formula.nodes[loop.term].kind == "float"
        if is_alike and is_float and loop.term in scheduled and "read" in ops and ops & _COSTLY:
            return number
    return None


def unfolded(formula: Formula, numbers: list[int]) -> Iterator[int]:
    """These nodes, and those in the bodies of their reductions."""
    for number in numbers:
        yield number
        if loop := formula.loops.get(number):
            yield from unfolded(formula, loop.body)


def _term_indices(formula: Formula, number: int) -> set[str]:
    loop = formula.loops[number]
    return formula.free[loop.term].keys() - {loop.over}


def _tile(formula: Formula, scheduled: list[int], rows: tuple[str, ...]) -> tuple[str, ...]:
    """The last two indices that each have an operand to themselves."""
    loops = [formula.loops[each] for each in scheduled if each in formula.loops]
    if sum(loop.steps for loop in loops) > _MOST_TILED_LINES:
        return ()
    numbers = list(unfolded(formula, scheduled))
    inner = [each for loop in loops for each in unfolded(formula, loop.body)]
    reads = [formula.free[each].keys() for each in inner if formula.nodes[each].op == "read"]
    taken = {BATCH}
    for loop in (formula.loops[each] for each in numbers if each in formula.loops):
        taken |= {loop.over, *formula.free[loop.extent]}
    for pair in combinations([name for name in reversed(rows) if name not in taken], 2):
        lines = sum(TILE ** len(formula.free[each].keys() & pair) for each in numbers)
        alone = all(any(read & pair == {name} for read in reads) for name in pair)
        if alone and lines <= _MOST_TILED_LINES:
            return pair[::-1]
    return ()
