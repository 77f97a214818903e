"""How many terms a reference adds up, which decides its rounding error and its kernel's loops."""

from typing import Any

import numpy as np

from scellis.entities.binding import Binding
from scellis.entities.formula import Formula
from scellis.entities.records import Op
from scellis.entities.reference import reference_for
from scellis.runtime.oracle_functions import FUNCTIONS


def longest_reduction(op: Op, text: str, binding: Binding) -> int:
    """Nested reductions multiply. It is 1 for a reference without any."""
    formula = reference_for(op, text, binding).formula
    lengths: dict[int, int] = {}
    for number, loop in formula.loops.items():  # Inner ones come first.
        inner = max((lengths.get(each, 1) for each in loop.body), default=1)
        lengths[number] = max(1, _integer(formula, loop.extent, binding)) * inner
    return max(lengths.values(), default=1)


def _integer(formula: Formula, root: int, binding: Binding) -> int:
    values: dict[int, Any] = {}
    for number in formula.schedule(root):
        node = formula.nodes[number]
        args = [np.asarray(values[arg]) for arg in node.args]
        if node.op == "const":
            values[number] = node.value
        elif node.op == "param":
            values[number] = binding.integers.get(node.value, 0)
        else:
            values[number] = args[0] if node.op == "cast" else FUNCTIONS[node.op](*args)
    return int(values[root])
