"""Finds where a kernel loses a result because a value inside it leaves the range of f32.

No case fails a kernel for that, since its reference does the same in f32. But the reference means
float64, so a run has to keep the kernel from such calls, and what is found here tells it how.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from scellis.proofs.cases.generating import Case
from scellis.proofs.cases.planting import confined
from scellis.proofs.cases.values import Random
from scellis.proofs.envelope import Overflow
from scellis.proofs.tolerance import Array
from scellis.proofs.trials import Arrays, Trial

Loss = Literal["loud", "silent"]  # whether each lost result shows, as an infinity or NaN
Attempt = Callable[[Case, Random], tuple[Trial, Arrays]]

_RUNGS = (1e12, 1e9, 1e6, 1e4, 1e3, 256.0, *(2.0**power for power in range(6, -7, -1)))
_MINUTE = 1e-15  # times `tiny` values: they are still normal numbers, and their squares are not


class Overflows:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self.found = Overflow()

    def note(self, case: Case, variant: str, trial: Trial, outputs: Arrays, random: Random) -> None:
        """Of a case that passed."""
        loss, found = _loss(trial, outputs), Overflow()
        if case.regime == "tiny":
            shrunk = _changed(trial.inputs, lambda values: values * _MINUTE, "f4")
            if loss == "silent":  # No guard keeps small values away.
                found = Overflow(reach=0.0)
            elif loss or self._loss_on(case, shrunk, random):
                found = Overflow(variants=(variant,))
        elif loss == "loud" and case.is_guarded:
            found = Overflow(when_enormous=True)  # No reach, since it would turn away a mask too.
        elif loss:
            reach = self._reach(case, trial.inputs, random)
            found = Overflow(reach, () if case.is_guarded else (variant,))
        self.found = self.found.joined(found)

    def _reach(self, case: Case, inputs: Arrays, random: Random) -> float:
        """The first rung, from the top, at which the case loses nothing."""
        largest = max(float(np.nanmax(np.abs(each), initial=0)) for each in inputs.values())
        known = self.found.reach
        for rung in (
            each for each in _RUNGS if each < largest and (known is None or each <= known)
        ):
            if not self._loss_on(case, _within(inputs, rung, random), random):
                return rung
        return 0.0

    def _loss_on(self, case: Case, inputs: Arrays, random: Random) -> Loss | None:
        given = confined(case.binding, inputs, case.regime, random)
        again = case._replace(regime="wide", given=given, plant=None, fill=None)
        return _loss(*self._attempt(again, random))


def _loss(trial: Trial, outputs: Arrays) -> Loss | None:
    if not (lost := trial.lost_to_range(outputs)).size:
        return None
    return "silent" if np.isfinite(lost).any() else "loud"


def _within(inputs: Arrays, rung: float, random: Random) -> Arrays:
    """Those past the rung move to just inside it, without ties, which would hide a loss."""

    def lowered(values: Array) -> Array:
        inside = np.sign(values) * rung * random.uniform(0.8, 1, values.shape)
        return np.where((np.abs(values) > rung) & np.isfinite(values), inside, values)

    return _changed(inputs, lowered, "f4", "f2")


def _changed(inputs: Arrays, change: Callable[[Array], Array], *dtypes: str) -> Arrays:
    with np.errstate(all="ignore"):
        return {
            name: np.asarray(change(each.astype(np.float64)), each.dtype)
            if each.dtype in dtypes
            else each
            for name, each in inputs.items()
        }
