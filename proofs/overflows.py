"""What shows that a kernel can lose results to the range of f32.

No case fails a kernel for that, since its reference does the same in f32. But the reference means
float64, so a run has to keep such a kernel from the calls in which that may happen.
"""

from collections.abc import Callable, Iterator

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.references import reference_for
from scellis.entities.derived.reducers import pair_reference, reducer_in
from scellis.entities.grammar.formula import Formula
from scellis.entities.schema.records import REDUCER, Op
from scellis.proofs.cases.cost import Cost
from scellis.proofs.cases.generating import Case
from scellis.proofs.cases.planting import confined
from scellis.proofs.cases.values import Random
from scellis.proofs.tolerance import Array
from scellis.proofs.trials import Arrays

_MINUTE = 1e-15  # times `tiny` values: they are still normal numbers, and their squares are not
_SEESAW = 1e25


def compounds(op: Op, text: str, binding: Binding) -> bool:
    """Whether a row's length or an attr decides how often an input is multiplied in.

    Cases try too few of those to be sure of a loss, and a generated kernel follows the formula.
    """
    is_reducer = op.taxonomy == REDUCER
    reference = (
        pair_reference(reducer_in(text), "f32") if is_reducer else reference_for(op, text, binding)
    )
    from_data: set[int] = set()
    for number, node in enumerate(reference.formula.nodes):
        varies = [arg in from_data for arg in node.args]
        if node.op == "read" or any(varies):
            from_data.add(number)
        if (
            node.kind == "float"
            and any(varies)
            and _repeats(reference.formula, number, varies, is_reducer)
        ):
            return True
    return False


def _repeats(formula: Formula, number: int, varies: list[bool], is_reducer: bool) -> bool:
    node = formula.nodes[number]
    if node.op == "pow":
        return varies == [True, False] and formula.nodes[node.args[1]].op != "const"
    if node.op == "reduce":
        return formula.loops[number].how == "prod"
    return is_reducer and node.op == "*" and all(varies)


def probes(case: Case, inputs: Arrays, cost: Cost, random: Random) -> Iterator[Case]:
    """The case again, with values that no kernel is held to."""
    if all(each.dtype != "f4" for each in inputs.values()):
        return
    if case.regime == "tiny":
        yield _with(case, inputs, _shrunk, random)
    elif case.regime == "positive" and cost.multiplies:
        yield _with(case, inputs, _seesaw, random)


def _with(case: Case, inputs: Arrays, change: Callable[[Array], Array], random: Random) -> Case:
    changed = {name: change(each) if each.dtype == "f4" else each for name, each in inputs.items()}
    given = confined(case.binding, changed, case.regime, random)
    return case._replace(regime="wide", given=given, plant=None, fill=None)


def _shrunk(values: Array) -> Array:
    return np.asarray(values * _MINUTE)


def _seesaw(values: Array) -> Array:
    """Rows whose product is ordinary, though that of either half is not."""
    if not values.ndim or values.shape[-1] < 4:
        return values
    factors = np.ones(values.shape[-1], values.dtype)
    factors[:2], factors[-2:] = 1 / _SEESAW, _SEESAW
    return values * factors
