"""What a call costs, which decides how large a case may be, its time and its rounding error."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.references import reference_for
from scellis.entities.grammar.formula import Formula
from scellis.entities.grammar.reference import Reference
from scellis.entities.grammar.sizes import names_in
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import BATCH
from scellis.runtime.oracle.functions import FUNCTIONS
from scellis.runtime.wgsl.dispatch import unfolded

_SCRIPT_STEP = 8  # A step of JavaScript counts as this many of NumPy's.


class Cost(NamedTuple):
    elements: int  # of the largest tensor
    terms: int  # of the longest reduction, with those nested in it; 1 if there is none
    work: int  # steps in all
    multiplies: bool  # whether a reduction is a product
    rounds: bool = True  # whether the reference computes with floats, or only passes them on
    copies: bool = False  # whether it neither rounds nor reduces
    only_sums: bool = False  # whether it reduces, and by nothing but sums


def cost_of(op: Op, text: str, binding: Binding, *, shares_nothing: bool = False) -> Cost:
    """A kernel that `shares_nothing` runs each reduction again for every output element."""
    if not op.in_grammar:
        return _from_signature(op, binding)
    reference = reference_for(op, text, binding)
    formula = reference.formula
    ranges = {BATCH: prod(binding.batch)}
    bound = [pair for output in reference.outputs.values() for pair in output.indices.items()]
    # Outer loops come first here, since an inner one's range may vary with their indices.
    bound += [(loop.over, loop.extent) for loop in reversed(formula.loops.values())]
    largest: dict[int, int] = {}
    for index, extent in bound:
        largest[extent] = _largest(formula, extent, binding, ranges)
        ranges[index] = max(ranges.get(index, 1), largest[extent])
    work = elements = elements_of(binding)
    lengths: dict[int, int] = {}
    for number, loop in formula.loops.items():  # Inner ones come first.
        length = max(1, largest[loop.extent])
        lengths[number] = length * max((lengths.get(each, 1) for each in loop.body), default=1)
        # One running total serves every range, unless the terms vary with it too.
        repeats = formula.free[loop.term].keys() - {loop.over}
        work = max(work, length * prod(ranges.get(index, 1) for index in repeats))
    terms = max(lengths.values(), default=1)
    if shares_nothing:
        work = max(work, terms * max(prod(view.shape) for view in binding.outputs.values()))
    ways, rounds = {loop.how for loop in formula.loops.values()}, _rounds(reference)
    return Cost(
        elements, terms, work, "prod" in ways, rounds, not (rounds or ways), ways == {"sum"}
    )


def elements_of(binding: Binding) -> int:
    views = (*binding.inputs.values(), *binding.outputs.values())
    return max(prod(view.abi_shape) for view in views)


@lru_cache(256)
def _rounds(reference: Reference) -> bool:
    formula = reference.formula
    nodes, used = (
        formula.nodes,
        formula.schedule(*(each.value for each in reference.outputs.values())),
    )
    return any(
        node.op not in ("read", "where", "const", "param")
        and any(each.kind == "float" for each in (node, *(nodes[arg] for arg in node.args)))
        for node in (nodes[number] for number in unfolded(formula, used))
    )


def _from_signature(op: Op, binding: Binding) -> Cost:
    """With no formula to read: one loop over each symbol, which may be a product."""
    sizes = {name: max(size, 1) for name, size in binding.symbols.items()}
    kept = {name for port in op.outputs for size in port.sizes for name in names_in(size)}
    summed = prod(size for name, size in sizes.items() if name not in kept)
    terms = summed if sizes.keys() - kept else max(sizes.values(), default=1)
    elements = elements_of(binding)
    work = max(elements, prod(binding.batch) * prod(sizes.values()))
    step = _SCRIPT_STEP if op.reference == "javascript" else 1
    return Cost(elements, terms, work * step, bool(sizes))


def _largest(formula: Formula, root: int, binding: Binding, ranges: Mapping[str, int]) -> int:
    """Of an integer, where each index that it varies with is at either end of its range."""
    if formula.nodes[root].op == "param":
        return int(binding.params.get(formula.nodes[root].value, 0))
    values: dict[int, Any] = {}
    for number in formula.schedule(root):
        node = formula.nodes[number]
        args = [np.asarray(values[arg]) for arg in node.args]
        if node.op == "const":
            values[number] = node.value
        elif node.op == "param":
            values[number] = binding.params.get(node.value, 0)
        elif node.op == "index":
            own_axis = (2, *[1] * list(formula.free[root]).index(node.value))
            values[number] = np.reshape([0, ranges.get(node.value, 1) - 1], own_axis)
        else:
            values[number] = args[0] if node.op == "cast" else FUNCTIONS[node.op](*args)
    return int(np.max(values[root]))
