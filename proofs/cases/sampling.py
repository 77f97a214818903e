"""Which outputs of a very large case are judged. Cases of the base envelope are judged in full."""

import math
from collections.abc import Mapping

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.schema.records import Op
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.cases.generating import ELEMENTS, SLOW_REACH, WORK
from scellis.proofs.cases.values import Random
from scellis.proofs.tolerance import Array
from scellis.runtime.oracle.evaluating import Precision, evaluate, evaluate_at
from scellis.runtime.range_guard import arrays_stay_in_range

_AT_EACH_END = 4
_FEWEST_BETWEEN = 24


class Sampler:
    """Cuts each output's longest dimension to its two ends and random places between them."""

    def __init__(self, op: Op, reference: str, binding: Binding, random: Random) -> None:
        self._op, self._reference, self._binding = op, reference, binding
        self._picks: dict[str, tuple[int, Array]] = {}
        views, work = binding.outputs, cost_of(op, reference, binding).work
        excess = max(work / WORK, *(math.prod(view.shape) / ELEMENTS for view in views.values()))
        can_cut = op.in_grammar and all(view.is_plain for view in views.values())
        for name, view in views.items() if can_cut and excess > SLOW_REACH else ():
            length = max(view.sizes, default=0)
            between = max(_FEWEST_BETWEEN, int(length / excess))
            if length > 2 * (between + _AT_EACH_END):
                ends = np.r_[:_AT_EACH_END, length - _AT_EACH_END : length]
                places = np.union1d(ends, random.integers(length, size=between))
                self._picks[name] = view.sizes.index(length), places

    def evaluate(
        self, inputs: Mapping[str, Array], precision: Precision = "f64"
    ) -> dict[str, Array]:
        call = self._op, self._reference, self._binding, inputs
        if not self._picks:
            return evaluate(*call, precision=precision)
        return evaluate_at(*call, self._picks, precision=precision)

    def leaves_f32(self, inputs: Mapping[str, Array]) -> bool:
        """Whether the range of f32 may change a result. Only a formula can show that it doesn't."""
        call = self._op, self._reference, self._binding, inputs
        return self._op.reference == "javascript" or not arrays_stay_in_range(*call)

    def cut(self, name: str, output: Array) -> Array:
        """A kernel's output, laid out as `evaluate` gives it. It may have more rows."""
        if not self._picks:
            return output
        rows = output.reshape(-1, *self._binding.outputs[name].sizes)
        if name not in self._picks:
            return rows
        dim, places = self._picks[name]
        return rows.take(places, axis=dim + 1)

    def place(self, name: str, output: Array, cut: Array, flat: int) -> tuple[int, ...]:
        """Where the element `flat` of the `cut` lies in the whole output."""
        if name in self._picks:
            dim, places = self._picks[name]
            at = list(np.unravel_index(flat, cut.shape))
            at[dim + 1] = places[at[dim + 1]]
            flat = int(np.ravel_multi_index(at, (len(cut), *self._binding.outputs[name].sizes)))
        return tuple(map(int, np.unravel_index(flat, output.shape)))
