"""A case made concrete: its inputs, and what the reference allows each output to be."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Literal

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import FLOATS
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.cases.filling import filled
from scellis.proofs.cases.generating import Case
from scellis.proofs.cases.planting import confined, planted
from scellis.proofs.cases.rows import with_rows
from scellis.proofs.cases.sampling import Sampler
from scellis.proofs.cases.values import Random, Regime, draw, nudged, shaken
from scellis.proofs.jobs import Element
from scellis.proofs.scales import Scales, Sizes
from scellis.proofs.tolerance import RATES, Array, Arrays, Expected, expect, is_lost, relative_error
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.extremes import as_held

_POOL_ELEMENTS = 2**15
_POOL_ROWS = 5
_CHUNK_ELEMENTS = 2**16
_NUDGES = 12
_ROUNDING = 64  # how many times a nudge's effect a kernel's rounding errors may add up to
# Where a last-place change in an input is large, no honest `sin` or `exp` agrees with NumPy's.
_LARGE: tuple[Regime, ...] = ("wide", "huge", "negative", "offset")


class Trial:
    """A large batch is drawn from a pool of rows at random, with the pool's ends at its own.

    The reference then runs on the pool alone, and still every output element is judged.
    """

    def __init__(self, op: Op, reference: str, case: Case, random: Random, scales: Scales) -> None:
        self._op, self._random, self._scales = op, random, scales
        pool = _pool_of(op, case)
        self._binding = pool or case.binding
        self._cost = cost_of(op, reference, self._binding)
        self._sampler = Sampler(op, reference, self._binding, random)
        self.inputs = dict(case.given) if case.given else self._draw(case.regime)
        if case.plant:
            self.inputs = planted(self._binding, self.inputs, case.plant, self._cost.terms, random)
        if case.fill:
            self.inputs = filled(self._binding, self.inputs, case.fill, random)
        self._nonfinite: Arrays = {}
        self.expected = self._expect(case)
        self._rows = None
        if pool:
            self._rows = random.integers(1, pool.batch[0] - 1, case.binding.batch, np.uint16)
            self._rows[[0, -1]] = 0, pool.batch[0] - 1
            for name in (name for name, view in pool.inputs.items() if view.own_batch):
                self.inputs[name] = self.inputs[name].take(self._rows, axis=0)

    def worst(self, outputs: Arrays) -> Element:
        misses = (miss for name, got in outputs.items() for miss in self._misses(name, got))
        return max(misses, key=lambda miss: miss.share)

    def confused(self, outputs: Arrays) -> Element | None:
        """An element that has one of NaN and the two infinities where the reference has another."""
        for name, pooled in self._nonfinite.items():
            got = self._sampler.cut(name, outputs[name])
            want = pooled if self._rows is None else pooled[self._rows]
            wrong = ~np.isfinite(want) & (got != want) & ~(np.isnan(got) & np.isnan(want))
            if wrong.any():
                return self._wrong(name, outputs[name], wrong, want)
        return None

    def lost_to_range(self, outputs: Arrays, *, however_small: bool = False) -> Element | None:
        """A result that is far from the reference's, where f32's range is the cause."""
        if self._rows is not None:
            return None

        def error(name: str, rival: Array) -> Array:
            dtype = NUMPY_DTYPES[self._binding.outputs[name].dtype]
            scale = 0 if however_small else self._sizes[name]
            return relative_error(rival, self.expected[name].want, dtype, scale)

        errors = {name: error(name, self._sampler.cut(name, outputs[name])) for name in outputs}
        lost = {name: own > self._coarse(name) for name, own in errors.items()}
        if not any(map(np.any, lost.values())) or not self._sampler.leaves_f32(self.inputs):
            return None
        for _ in range(_NUDGES):  # Where rounding explains as much, no range is to blame.
            moved = self._after(nudged)
            for name, own in errors.items():
                lost[name] &= _ROUNDING * error(name, moved[name]) < np.minimum(own, 1)
            if not any(map(np.any, lost.values())):
                return None
        name = next(name for name, at in lost.items() if at.any())
        return self._wrong(name, outputs[name], lost[name], self.expected[name].want)

    def _wrong(self, name: str, output: Array, mask: Array, want: Array) -> Element:
        got, flat = self._sampler.cut(name, output), int(mask.argmax())
        at = self._sampler.place(name, output, got, flat)
        return Element(np.inf, name, at, float(got.flat[flat]), float(want.flat[flat]), 0.0)

    def _coarse(self, name: str) -> float:
        return RATES["loose"].get(NUMPY_DTYPES[self._binding.outputs[name].dtype].name, 0)

    def whole(self, name: str) -> Expected:
        """What is expected of an output, in its own shape."""
        expected = self.expected[name]
        return expected if self._rows is None else expected.take(self._rows)

    def _misses(self, name: str, output: Array) -> Iterator[Element]:
        """The worst of each part of the output."""
        cut, pooled = self._sampler.cut(name, output), self.expected[name]
        for rows in [None] if self._rows is None else _distinct_rows(cut, self._rows):
            got, expected = cut, pooled
            if rows is not None and self._rows is not None:
                got, expected = cut[rows], pooled.take(self._rows[rows])
            shares = Expected(*map(np.ravel, expected)).excess(got.ravel())
            flat = worst = int(shares.argmax())
            if rows is not None:
                row, column = divmod(worst, cut[0].size)
                flat = rows[row] * cut[0].size + column
            values = (shares[worst], got.flat[worst], *(each.flat[worst] for each in expected))
            share, *rest = map(float, values)
            yield Element(share, name, self._sampler.place(name, output, cut, flat), *rest)

    def _expect(self, case: Case) -> dict[str, Expected]:
        regime = case.regime
        level, views = self._op.tolerance.level, self._binding.outputs
        want = self._sampler.evaluate(self.inputs)
        scales = dict.fromkeys(views, 0.0)
        if level != "exact" and any(view.dtype in FLOATS for view in views.values()):
            scales = self._scales.of(self._binding, regime, want, self._cost.work)
        self._sizes = scales
        # Rounding may decide a near tie, as between attention's scores, where no rival shows it.
        if regime == "offset" and self._lost(self._after(shaken), want, scales):
            return {name: Expected(want[name], np.full(want[name].shape, np.inf)) for name in views}
        rivals = [self._honest(want, scales)]
        # A sample or a domain may hold values of any size.
        if (regime in _LARGE or case.given or case.binding.domains) and level != "exact":
            rivals.append(self._after(nudged))
        if case.is_guarded:
            self._nonfinite = {name: _agreed(want[name], rivals[0][name]) for name in views}
        return {
            name: expect(
                want[name],
                [rival[name] for rival in rivals],
                NUMPY_DTYPES[view.dtype],
                level,
                scale=scales[name],
                terms=self._cost.terms,
                overflows=regime in (*_LARGE, "tiny"),
            )
            for name, view in views.items()
        }

    def _honest(self, want: Arrays, scales: Sizes) -> Arrays:
        """The reference at working precision. Where f16 loses a result, a kernel has f32."""
        views = (*self._binding.inputs.values(), *self._binding.outputs.values())
        if all(view.dtype != "f16" for view in views):
            return self._at_working_precision(want, "f32")
        half = self._at_working_precision(want, "f16")
        if lost := self._lost(half, want, scales):
            single = self._at_working_precision(want, "f32")
            half |= {name: np.where(at, single[name], half[name]) for name, at in lost.items()}
        return half

    def _lost(self, rival: Arrays, want: Arrays, scales: Sizes) -> Arrays:
        """A mask for each output that has such elements."""
        masks = {
            name: is_lost(rival[name], want[name], NUMPY_DTYPES[view.dtype], scales[name])
            for name, view in self._binding.outputs.items()
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _at_working_precision(self, want: Arrays, precision: Literal["f32", "f16"]) -> Arrays:
        if self._cost.rounds:
            return self._sampler.evaluate(self.inputs, precision)
        with np.errstate(all="ignore"):
            return {
                name: each.astype(NUMPY_DTYPES[precision]) if each.dtype.kind == "f" else each
                for name, each in want.items()
            }

    def _after(self, move: Callable[[Arrays, Random], Arrays]) -> Arrays:
        """The reference on moved inputs. Past a domain's end it may be undefined, so none goes."""
        moved, views = move(self.inputs, self._random), self._binding.inputs
        for name, domain in self._binding.domains.items():
            if moved[name].dtype.kind == "f":
                moved[name] = np.asarray(np.clip(moved[name], *as_held(domain, views[name].dtype)))
        return self._sampler.evaluate(moved)

    def _draw(self, regime: Regime) -> Arrays:
        drawn = draw(self._binding, regime, self._random)
        return confined(self._binding, drawn, regime, self._random)


def _agreed(want: Array, rival: Array) -> Array:
    """`want` where working precision gives the very same, else 0."""
    return np.where((want == rival) | (np.isnan(want) & np.isnan(rival)), want, 0.0)


def _distinct_rows(output: Array, sources: Array) -> Iterator[Array]:
    """The rows to judge, in parts. One with the very bits of a judged row of the same source row
    of the pool has the same verdict."""
    bits = output.reshape(len(sources), -1).view(f"u{output.itemsize}")
    model = np.zeros(int(sources.max()) + 1, np.intp)
    model[sources[::-1]] = np.arange(len(sources))[::-1]
    yield np.unique(model)
    models, step = bits[model], max(1, _CHUNK_ELEMENTS // bits.shape[1])
    for first in range(0, len(sources), step):
        part = slice(first, first + step)
        if (differs := bits[part] != models.take(sources[part], axis=0)).any():
            yield first + np.flatnonzero(differs.any(axis=1))


def _pool_of(op: Op, case: Case) -> Binding | None:
    """The same call with fewer rows, if it has many and each is a row of the caller's too."""
    binding = case.binding
    shared = {name: () for name, view in binding.inputs.items() if not view.own_batch}
    rowed = [view for name, view in binding.inputs.items() if name not in shared]
    rowed += binding.outputs.values()
    if case.given or len(binding.batch) != 1:
        return None
    if not all(view.batch and view.shape == view.abi_shape and view.is_plain for view in rowed):
        return None
    widest = max(prod(view.sizes) for view in rowed)
    if (rows := max(_POOL_ROWS, _POOL_ELEMENTS // widest)) >= binding.batch[0]:
        return None
    calls = Calls(op, case.setting._replace(attrs=binding.attrs))
    return with_rows(calls, binding, rows, shared)
