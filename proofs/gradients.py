"""The gradient check: what `ctx.vjp` gives, against finite differences of the op's reference.

Both sides are in float64, on the oracle. Passing is necessary for a right gradient; it is no
formal proof. As a negative control, the same gradients made 1 % wrong must be refused.
"""

from collections.abc import Iterator
from copy import copy
from itertools import cycle
from math import prod
from typing import NamedTuple

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.sized import at_bound
from scellis.entities.calls.views import Shape
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import FLOATS
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.cost import elements_of
from scellis.proofs.cases.generating import Case
from scellis.proofs.cases.planting import confined
from scellis.proofs.cases.settings import Setting, kernel_dtypes, other_settings, usual_setting
from scellis.proofs.cases.values import Random, Regime, draw, seeded
from scellis.proofs.jobs import Finding, GradientJob, Step, Summary
from scellis.proofs.tolerance import Array, usual_size
from scellis.resolver.gradient_rules import with_derived_ops
from scellis.runtime.gradients import gradients
from scellis.runtime.host import PureHost
from scellis.runtime.machine import Machine
from scellis.runtime.oracle.evaluating import evaluate
from scellis.runtime.parcel import unwrap
from scellis.runtime.planner import Planner
from scellis.runtime.tensors import Tensor
from scellis.runtime.trimming import trimmed
from scellis.runtime.values import to_host

_STEP = 1e-6  # relative to the element, or to 1 if that is more
_RATE = 1e-4
_ROUNDING = 1e-13  # of a reference's result, relative to its usual size
_PROBES = 24  # elements of each input in a case
_CONTROL = 0.01
_NEIGHBOURS = 64
_MOST_CORNERS = 8  # in one case; a gradient that is off at more places is wrong
_REGIMES: tuple[Regime, ...] = ("normal", "positive", "negative", "wide", "ties")
_SIZES = (3, 4, 2, 5)


class Slopes(NamedTuple):
    """Central differences at some elements of one input; NaN where the reference isn't finite."""

    want: Array
    bound: Array
    defined: bool  # whether all outputs are finite; if not, a right gradient may hold NaN too

    def excess(self, got: Array) -> Array:
        with np.errstate(all="ignore"):
            share = np.nan_to_num(np.abs(got - self.want) / self.bound, nan=np.inf, posinf=np.inf)
        return np.where(np.isfinite(self.want) & (self.defined | np.isfinite(got)), share, 0)


class GradientCheck:
    def __init__(self, job: GradientJob) -> None:
        closure = unwrap(job.parcel)
        entity = closure.nodes[job.op].entity
        assert isinstance(entity.record, Op)
        self._op, self._reference, self._seed = entity.record, entity.source(closure.read), job.seed
        self._machine = Machine(Planner(PureHost(with_derived_ops(closure)), None, wide=True), None)
        self._cases = list({case.label: case for case in _cases(entity.as_op)}.values())
        self._worst = 0.0
        # For each input, whether the control was refused: scaled, and (for zeros) shifted.
        self._controls: dict[str, bool] = {}
        self._shifted: set[str] = set()
        self._sloped: set[str] = set()

    @property
    def steps(self) -> list[Step]:
        sizes = [elements_of(case.binding) for case in self._cases]
        return [Step(case.label, size, size) for case, size in zip(self._cases, sizes, strict=True)]

    def run(self, position: int) -> Finding | None:
        case = self._cases[position]
        random = seeded(self._seed, self._op.name, "gradient", case.label)
        probe = _Probe(self._op, self._reference, case.binding, case.regime, random)
        for name, gradient in self._claimed(case.binding, probe).items():
            places = _places(gradient.size, random)
            slopes, got = probe.slopes(name, places), gradient.reshape(-1)[places]
            if case.regime == "ties":
                for i in np.flatnonzero(slopes.excess(got) > 1)[:_MOST_CORNERS]:
                    slopes.bound[i] += probe.spread(name, places[i], slopes.want[i], random)
            shares = slopes.excess(got)
            if shares[at := shares.argmax()] > 1:
                index = tuple(map(int, np.unravel_index(places[at], gradient.shape)))
                message = (
                    f"the gradient of {name}{list(index)} is {got[at]:.9g}, but finite differences "
                    f"give {slopes.want[at]:.9g} ± {slopes.bound[at]:.3g} "
                    f"for {name} = {probe.inputs[name][index]:.9g}"
                )
                return Finding("mismatch", message)
            self._worst = max(self._worst, float(shares[at]))
            self._control(name, slopes, got)
        return None

    def summary(self) -> Summary:
        if not self._controls:
            message = "the op has no float input and output to check; declare `kind: none`"
            return Summary(finding=Finding("vacuous", message))
        for name, refused in self._controls.items():
            if not (refused or name in self._shifted - self._sloped):
                message = f"a gradient of {name} that is 1 % off passes too, so nothing is shown"
                return Summary(finding=Finding("vacuous", message))
        return Summary(self._worst)

    def _claimed(self, binding: Binding, probe: "_Probe") -> dict[str, Array]:
        views = binding.inputs | binding.outputs
        tensors = {
            name: Tensor.of(array, views[name].dtype) for name, array in probe.inputs.items()
        }
        seeds = {name: Tensor.of(array, views[name].dtype) for name, array in probe.weights.items()}
        found = gradients(self._machine, None, self._op.pin, tensors, binding.attrs, seeds)
        return {
            name: each.on_host()
            for name, each in found.items()
            if each.dtype in FLOATS and 0 not in each.shape
        }

    def _control(self, name: str, slopes: Slopes, got: Array) -> None:
        """A gradient that is zero throughout can't be 1 % off, so it is shifted instead."""
        refused = slopes.excess(got * (1 + _CONTROL)).max() > 1
        self._controls[name] = self._controls.get(name, False) or refused
        if slopes.excess(got + _CONTROL).max() > 1:
            self._shifted.add(name)
        if (np.abs(slopes.want) > slopes.bound).any():
            self._sloped.add(name)


class _Probe:
    """The outputs' sum, weighted at random, as a function of one element of one input."""

    def __init__(
        self, op: Op, reference: str, binding: Binding, regime: Regime, random: Random
    ) -> None:
        self._op, self._reference, self._binding = op, reference, binding
        self._may_jump = regime == "ties"  # No other draws the very value of a step.
        self.inputs = {
            name: array.astype(np.float64) if array.dtype.kind == "f" else array
            for name, array in _drawn(binding, regime, random).items()
        }
        outputs = self._evaluated(self.inputs)
        self.weights = {
            name: np.where(
                np.isfinite(output) & (output.dtype.kind == "f"),
                random.standard_normal(output.shape),
                0,
            )
            for name, output in outputs.items()
        }
        self._weights, self._middle = _joined(self.weights), _joined(outputs)
        self._defined = bool(np.isfinite(self._middle).all())
        self._usual = usual_size(self._outputs(_drawn(binding, "normal", random)))

    def slopes(self, name: str, places: Array) -> Slopes:
        with np.errstate(all="ignore"):
            want, bound = np.array([self._slope(name, place) for place in places]).T
        return Slopes(want, bound, self._defined)

    def spread(self, name: str, place: int, want: float, random: Random) -> float:
        """How far the slopes near this point lie from `want`. Where three inputs tie, as in a
        clamp to a single value, an op has a corner that no step in one input shows."""
        near, distances = copy(self), [0.0]
        near._may_jump = False
        for _ in range(_NEIGHBOURS):
            near.inputs = {key: _jittered(each, random) for key, each in self.inputs.items()}
            near._middle = self._outputs(near.inputs)
            if near._middle.size == self._middle.size:
                distances.append(abs(near.slopes(name, np.array([place])).want[0] - want))
        return float(np.nanmax(distances))

    def _slope(self, name: str, place: int) -> tuple[float, float]:
        """Across a jump, such as that of `sign`, a difference shrinks as its step grows."""
        step = _STEP * max(1.0, abs(self.inputs[name].flat[place]))
        want, bound = self._difference(name, place, step)
        if self._may_jump:
            shrinkage = abs(want - self._difference(name, place, 4 * step)[0])
            is_jump = shrinkage > max(abs(want) / 2, step**-0.5)  # There, even NaN is right.
            bound += np.inf if is_jump else 2 * shrinkage
        return (want, bound) if np.isfinite(bound) else (np.nan, np.nan)

    def _difference(self, name: str, place: int, step: float) -> tuple[float, float]:
        """At each output's kink the two sides differ, and any slope between them will do."""
        below, above = (self._moved(name, place, by) for by in (-step, step))
        touched = ((below != self._middle) | (above != self._middle)) & (self._weights != 0)
        if not (self._defined or touched.any()):  # Its outputs may be the undefined ones.
            return np.nan, np.nan
        weights, middle = self._weights[touched], self._middle[touched]
        left, right = (middle - below[touched]) / step, (above[touched] - middle) / step
        want = weights @ (left + right) / 2
        noise = _ROUNDING * (np.abs(weights) @ np.abs(middle) + self._usual) / step
        return want, _RATE * abs(want) + np.abs(weights) @ np.abs(right - left) + noise + _ROUNDING

    def _moved(self, name: str, place: int, by: float) -> Array:
        moved = self.inputs[name].copy()
        moved.flat[place] += by
        outputs = self._outputs(self.inputs | {name: moved})
        # Where the step changes a size that depends on the data, there is no slope.
        return outputs if outputs.size == self._middle.size else np.full_like(self._middle, np.nan)

    def _outputs(self, inputs: dict[str, Array]) -> Array:
        return _joined(self._evaluated(inputs))

    def _evaluated(self, inputs: dict[str, Array]) -> dict[str, Array]:
        op, views = self._op, self._binding.outputs
        outputs = evaluate(at_bound(op), self._reference, self._binding, inputs)
        if len(outputs) == len(op.outputs):
            return outputs
        whole = {name: Tensor.of(each, views[name].dtype) for name, each in outputs.items()}
        return to_host(trimmed(op, self._binding, whole))


def _drawn(binding: Binding, regime: Regime, random: Random) -> dict[str, Array]:
    return confined(binding, draw(binding, regime, random), regime, random)


def _jittered(array: Array, random: Random) -> Array:
    if array.dtype.kind != "f":
        return array
    return np.asarray(array + 100 * _STEP * random.standard_normal(array.shape))


def _joined(arrays: dict[str, Array]) -> Array:
    return np.concatenate([each.ravel() for each in arrays.values()], dtype=np.float64)


def _places(size: int, random: Random) -> Array:
    if size <= _PROBES:
        return np.arange(size)
    return np.unique([0, size - 1, *random.choice(size, _PROBES, replace=False)])


def _cases(op: Op) -> Iterator[Case]:
    dtypes = kernel_dtypes(op)
    usual = usual_setting(op, next((each for each in ("f32", "f16") if each in dtypes), dtypes[0]))
    yield from _cases_in(op, usual, _REGIMES, [(2,)])
    yield from _cases_in(op, usual, _REGIMES[:2], [(), (2, 3)])
    for setting in other_settings(op, usual):
        yield from _cases_in(op, setting, _REGIMES[:3], [(2, 3)])


def _cases_in(
    op: Op, setting: Setting, regimes: tuple[Regime, ...], batches: list[Shape]
) -> Iterator[Case]:
    calls = Calls(op, setting)
    symbols = dict(zip(calls.symbols, cycle(_SIZES)))
    found = [calls.near(batch if symbols else _lengthened(batch), symbols) for batch in batches]
    batched = [port.name for port in calls.ports if port.batched]
    if len(batched) > 1 and () in batches:
        found += [calls.near((2, 3), symbols, {name: (2, 1)}) for name in batched]
    for binding in filter(None, found):
        yield from (Case(binding, regime, setting) for regime in regimes)


def _lengthened(batch: Shape) -> Shape:
    """An elementwise op has no other dimension to fill the probes with."""
    return (*batch[:-1], _PROBES // prod(batch[:-1])) if batch else ()
