"""The usual size of an op's outputs, which keeps a result near zero from being held to its own."""

from math import prod

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.references import reference_for
from scellis.entities.schema.records import Op
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.cases.planting import confined
from scellis.proofs.cases.rows import with_rows
from scellis.proofs.cases.sampling import Sampler
from scellis.proofs.cases.settings import setting_of
from scellis.proofs.cases.values import Regime, draw, seeded
from scellis.proofs.tolerance import Array, usual_size

_SAMPLES = 32  # A sum that happens to cancel is no measure, so a median takes at least so many.
_WORK = 2**20
# These exist for their accuracy near zero. For the others, only the generator promises it.
_NEAR_ZERO = {"log1p", "expm1"}
_GENERATED_NEAR_ZERO = _NEAR_ZERO | {
    "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf",
}  # fmt: skip
_PRODUCTS = {"read", "const", "param", "cast", "*", "/", "neg", "abs", "sign"}

Sizes = dict[str, float]  # by output


class Scales:
    """Cases that differ only in "..." or in their axes share one measurement, seeded by itself."""

    def __init__(self, op: Op, reference: str, *, generated: bool) -> None:
        self._op, self._reference = op, reference
        self._near_zero = _GENERATED_NEAR_ZERO if generated else _NEAR_ZERO
        self._known: dict[str, Sizes] = {}

    def of(self, binding: Binding, regime: Regime, want: dict[str, Array], work: int) -> Sizes:
        """In this regime or on normal inputs, whichever is more. `want` took `work` steps."""
        if regime == "tiny" and self._keeps_small_values(binding):
            return dict.fromkeys(want, 0.0)
        is_normal = regime in ("normal", "rising", "falling")
        if is_normal and work > _WORK:
            return _medians([want])
        is_telling = min(each.size for each in want.values()) >= _SAMPLES or work > _WORK
        if is_telling and regime == "normal":
            return _medians([want])
        if is_telling or regime in ("rising", "falling"):
            own = _medians([want])
        else:
            own = self._measured(binding, regime)
        normal = self._measured(binding, "normal")
        return {name: max(own[name], normal[name]) for name in want}

    def _keeps_small_values(self, binding: Binding) -> bool:
        """Whether the reference asks for that, and has nothing in it that could cancel."""
        if not self._op.in_grammar:
            return False
        formula = (reference := reference_for(self._op, self._reference, binding)).formula
        used = formula.schedule(*(each.value for each in reference.outputs.values()))
        ops = {formula.nodes[number].op for number in used}
        return bool(ops & self._near_zero) and ops <= self._near_zero | _PRODUCTS

    def _measured(self, binding: Binding, regime: Regime) -> Sizes:
        setting = setting_of(self._op, binding)
        sizes = [view.sizes for view in binding.inputs.values()]
        key = repr((regime, setting.dtypes, setting.attrs, sizes, binding.lists, binding.domains))
        if key not in self._known:
            call, random = self._widened(binding), seeded(self._op.name, "scale", key)
            draws, sampler = self._repeats(call), Sampler(self._op, self._reference, call, random)
            drawn = (
                confined(call, draw(call, regime, random), regime, random) for _ in range(draws)
            )
            self._known[key] = _medians([sampler.evaluate(each) for each in drawn])
        return self._known[key]

    def _widened(self, binding: Binding) -> Binding:
        """The call with as many rows as make enough outputs: one draw then does for many."""
        calls = Calls(self._op, setting_of(self._op, binding))
        row = with_rows(calls, binding, 1) if calls.batched else None
        return (row and with_rows(calls, binding, self._repeats(row, 4 * _SAMPLES))) or binding

    def _repeats(self, binding: Binding, samples: int = _SAMPLES) -> int:
        fewest = min(prod(view.shape) for view in binding.outputs.values())
        work = cost_of(self._op, self._reference, binding).work
        return min(samples // fewest, _WORK // work) + 1


def _medians(results: list[dict[str, Array]]) -> Sizes:
    return {name: usual_size(np.stack([each[name] for each in results])) for name in results[0]}
