"""A case again, with inputs or attrs that show whether a kernel loses results to the range of f32.

Such a kernel does what its reference does in f32. But the reference means float64, so a run has to
keep the kernel from the calls in which that may happen.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from scellis.entities.calls.binding import bind
from scellis.entities.calls.references import reference_for
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import REDUCER, Op
from scellis.proofs.cases.cost import Cost
from scellis.proofs.cases.generating import Case
from scellis.proofs.cases.planting import confined
from scellis.proofs.cases.values import Random
from scellis.proofs.tolerance import Array, Arrays

_MINUTE = 1e-15  # times `tiny` values: they are still normal numbers, and their squares are not
_FAR = (1e-25, 1e20)
_SEESAW, _SEESAW_FACTORS = 1e11, 16
_LONG_ROW = 512
# `exp` leaves f32 at 88 and float64 at 709, so one of these steps falls between the two.
_LADDER = [sign * 4.0**power for power in range(-5, 6) for sign in (1, -1)]
_STEEP = {"exp", "exp2", "expm1", "sinh", "cosh", "sigmoid", "softplus", "pow"}


class Probe(NamedTuple):
    case: Case
    is_ordinary: bool = True  # whether its sizes are those that every kernel is proven on
    however_small: bool = False  # whether its results are judged by their own size


def input_probes(case: Case, inputs: Arrays, cost: Cost, random: Random) -> Iterator[Probe]:
    def changed(change: Callable[[Array], Array], *dtypes: str) -> Case:
        given = {name: change(x) if x.dtype in dtypes else x for name, x in inputs.items()}
        return _given(case, confined(case.binding, given, case.regime, random))

    def scattered(values: Array) -> Array:
        return np.asarray(values * 2 ** random.uniform(0, 7, values.shape), values.dtype)

    is_usual = case.regime == "positive" and not case.setting.label
    if is_usual:
        yield Probe(changed(scattered, "f4", "f2", "i4", "u4"))
    if any(each.dtype == "f4" for each in inputs.values()):
        for factor in (_MINUTE,) if case.regime == "tiny" else _FAR if is_usual else ():
            yield Probe(changed(partial(_scaled, factor), "f4"), False, however_small=factor < 1)
        if case.regime == "positive" and cost.multiplies:
            yield Probe(changed(_seesaw, "f4"), however_small=True)


def attr_probes(op: Op, text: str, case: Case, inputs: Arrays, cost: Cost) -> Iterator[Probe]:
    """For a generated kernel, which is not proven again for each attr, as a listed one is."""
    is_due = case.regime == "positive" or (case.regime == "wide" and cost.terms > _LONG_ROW)
    if not is_due or case.setting.label or op.taxonomy == REDUCER:
        return
    binding, steep = case.binding, _steep_params(op, text, case)
    for attr in (attr for attr in op.attrs if attr.name in steep and attr.type in {"int", "float"}):
        ends = [end for end in attr.range or () if end is not None]
        for value in attr.choices or (*ends, *_LADDER):
            value = int(value) if attr.type == "int" else value
            with suppress(ScellisError):  # The signature doesn't allow it.
                moved = bind(op, binding.input_types(), binding.attrs | {attr.name: value})
                if (moved.outputs, moved.domains) == (binding.outputs, binding.domains):
                    yield Probe(_given(case._replace(binding=moved), inputs))


def _steep_params(op: Op, text: str, case: Case) -> set[str]:
    formula = reference_for(op, text, case.binding).formula
    steep = (number for number, node in enumerate(formula.nodes) if node.op in _STEEP)
    feeding = (formula.nodes[number] for number in formula.reached(*steep))
    return {node.value for node in feeding if node.op == "param"}


def _given(case: Case, inputs: Arrays) -> Case:
    return case._replace(regime="wide", given=inputs, plant=None, fill=None)


def _scaled(factor: float, values: Array) -> Array:
    return np.asarray(values * factor)


def _seesaw(values: Array) -> Array:
    """Rows whose product is ordinary, though that of either half is not."""
    if not values.ndim or values.shape[-1] < 2 * _SEESAW_FACTORS:
        return values
    factors = np.ones(values.shape[-1], values.dtype)
    factors[:_SEESAW_FACTORS], factors[-_SEESAW_FACTORS:] = 1 / _SEESAW, _SEESAW
    return values * factors
