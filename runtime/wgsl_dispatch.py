"""How a generated kernel shares out an output's work.

A *row* is one value of the indices that the output's reductions vary with; its other indices are
the row's *columns*. A row's reductions run once for all its columns. One invocation takes a short
row, and a whole workgroup takes a long one, which also keeps each invocation under the 65,535
loop iterations that Mesa 22 allows. The kernel sees which from the number of workgroups.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scellis.entities.formula import Formula
from scellis.entities.records import Dispatch
from scellis.entities.reference import Reference
from scellis.entities.signature import BATCH, Port

WORKGROUP = 256
BLOCK = 64  # Terms are summed in blocks: one long chain of additions would lose too many digits.

_LONG_ROW = 16_384  # loop iterations
_MOST_GROUPS = 65_535  # along one dimension
_LONGEST_TEXT = 400


class Plan(NamedTuple):
    rows: list[str]
    columns: list[str]
    reduces: bool
    groups: str  # an integer expression


def plan_output(reference: Reference, port: Port) -> Plan:
    formula, output = reference.formula, reference.outputs[port.name]
    sizes = {BATCH: "batch"} | dict(zip(output.indices, map(str, port.sizes), strict=True))
    loops = [number for number in formula.schedule(output.value) if number in formula.loops]
    varying = {name for number in loops for name in formula.free[number]} if loops else sizes
    rows = [name for name in sizes if name in varying]
    columns = [name for name in sizes if name not in varying]
    count = _product(sizes[name] for name in rows)
    groups = f"({count} + {WORKGROUP - 1}) / {WORKGROUP}"
    if loops:
        given = {size for name in reference.dtypes for size in _sizes_of(reference, name)}
        work = _iterations(formula, loops, given | {attr.name for attr in reference.op.attrs})
        width = _product(sizes[name] for name in columns)
        groups = f"where({work} + {width} > {_LONG_ROW}, {count}, {groups})"
    return Plan(rows, columns, bool(loops), groups)


def dispatch_of(plans: Sequence[Plan]) -> Dispatch:
    """Enough workgroups for each output, folded into two dimensions."""
    groups = "1"
    for each in dict.fromkeys(plan.groups for plan in plans):
        groups = f"max({groups}, {each})"
    layers = f"(({groups} - 1) / {_MOST_GROUPS} + 1)"
    return (f"({groups} - 1) / {layers} + 1", layers)


def _sizes_of(reference: Reference, name: str) -> list[int | str]:
    return reference.inputs[name].sizes if name in reference.inputs else []


def _product(sizes: Iterable[str]) -> str:
    return " * ".join(f"({size}\n)" if "#" in size else f"({size})" for size in sizes) or "1"


def _iterations(formula: Formula, numbers: Iterable[int], known: set[int | str]) -> str:
    """An estimate, which only chooses between two ways that are both right."""
    parts = []
    for loop in (formula.loops[number] for number in numbers if number in formula.loops):
        inner = _iterations(formula, loop.body, known)
        parts.append(f"min({_estimate(formula, loop.extent, known)} * (1 + {inner}), {_LONG_ROW})")
    return _shortened(" + ".join(parts) or "0")


def _estimate(formula: Formula, extent: int, known: set[int | str]) -> str:
    texts: dict[int, str] = {}
    for number in formula.schedule(extent):
        op, _, args, value = formula.nodes[number]
        if op == "const" or op == "param":
            text = str(value) if op == "const" or value in known else "0"
        elif op in {"+", "-", "*"}:
            text = f"min({texts[args[0]]} {op} {texts[args[1]]}, {_LONG_ROW})"
        else:
            text = f"max({texts[args[0]]}, {texts[args[-1]]})"
        texts[number] = _shortened(text)
    return f"max({texts[extent]}, 0)"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else str(_LONG_ROW)
