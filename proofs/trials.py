"""A case made concrete: its inputs, and what the reference allows each output to be."""

from collections.abc import Iterator
from math import prod

import numpy as np
from msgspec.structs import replace

from scellis.entities.binding import Binding
from scellis.entities.records import Op
from scellis.proofs.calls import Calls
from scellis.proofs.cases import Case
from scellis.proofs.cost import cost_of, elements_of
from scellis.proofs.jobs import Element
from scellis.proofs.planting import confined, planted
from scellis.proofs.tolerance import Array, Expected, expect, usual_size
from scellis.proofs.values import Random, Regime, draw, nudged
from scellis.runtime.extremes import as_held
from scellis.runtime.oracle import NUMPY_DTYPES, Precision, evaluate

_POOL_ELEMENTS = 2**15
_POOL_ROWS = 5
_CHUNK_ELEMENTS = 2**16
_SCALE_SAMPLES = 32
_SCALE_WORK = 2**20
# Where a last-place change in an input is large, no honest `sin` or `exp` agrees with NumPy's.
_LARGE: tuple[Regime, ...] = ("wide", "huge", "negative")


class Trial:
    """A large batch is drawn from a pool of rows at random, with the pool's ends at its own.

    The reference then runs on the pool alone, and still every output element is judged.
    """

    def __init__(self, op: Op, reference: str, case: Case, random: Random) -> None:
        self._op, self._reference, self._random = op, reference, random
        pool = _pool_of(op, case)
        self._binding = replace(pool or case.binding, domains=case.binding.domains)
        self._cost = cost_of(op, reference, self._binding)
        self.inputs = dict(case.given) if case.given else self._draw(case.regime)
        if case.plant:
            self.inputs = planted(self._binding, self.inputs, case.plant, self._cost.terms, random)
        self._nonfinite: dict[str, Array] = {}
        self.expected = self._expect(case)
        self._rows = None
        if pool:
            self._rows = random.integers(1, pool.batch[0] - 1, case.binding.batch, np.uint16)
            self._rows[[0, -1]] = 0, pool.batch[0] - 1
            for name in (name for name, view in pool.inputs.items() if view.batch):
                self.inputs[name] = self.inputs[name].take(self._rows, axis=0)

    def worst(self, outputs: dict[str, Array]) -> Element:
        misses = (miss for name, got in outputs.items() for miss in self._misses(name, got))
        return max(misses, key=lambda miss: miss.share)

    def confused(self, outputs: dict[str, Array]) -> Element | None:
        """An element that has one of NaN and the two infinities where the reference has another."""
        for name, pooled in self._nonfinite.items():
            got, want = outputs[name], pooled if self._rows is None else pooled[self._rows]
            wrong = ~np.isfinite(want) & (got != want) & ~(np.isnan(got) & np.isnan(want))
            if wrong.any():
                at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
                return Element(np.inf, name, at, float(got[at]), float(want[at]), 0.0)
        return None

    def whole(self, name: str) -> Expected:
        """What is expected of an output, in its own shape."""
        expected = self.expected[name]
        return expected if self._rows is None else expected.take(self._rows)

    def _misses(self, name: str, output: Array) -> Iterator[Element]:
        flat = output.reshape(-1)
        for start, expected in self._chunks(self.expected[name]):
            got = flat[start : start + expected.want.size]
            shares = expected.excess(got)
            at = int(shares.argmax())
            index = tuple(map(int, np.unravel_index(start + at, output.shape)))
            values = (got[at], expected.want[at], expected.bound[at])
            yield Element(float(shares[at]), name, index, *map(float, values))

    def _chunks(self, expected: Expected) -> Iterator[tuple[int, Expected]]:
        """Flat pieces, each with the place where it starts."""
        if self._rows is None:
            yield 0, Expected(*map(np.ravel, expected))
            return
        width = expected.want[0].size
        step = max(1, _CHUNK_ELEMENTS // width)
        for first in range(0, len(self._rows), step):
            rows = self._rows[first : first + step]
            yield first * width, Expected(*(each.take(rows, axis=0).ravel() for each in expected))

    def _expect(self, case: Case) -> dict[str, Expected]:
        regime = case.regime
        level, views = self._op.tolerance.level, self._binding.outputs
        dtypes = {view.dtype for view in (*self._binding.inputs.values(), *views.values())}
        want = self._evaluate(self.inputs)
        rivals = [self._evaluate(self.inputs, "f16" if "f16" in dtypes else "f32")]
        # A sample or a domain may hold values of any size.
        if (regime in _LARGE or case.given or case.binding.domains) and level != "exact":
            rivals.append(self._evaluate(self._nudged()))
        if case.plant:
            self._nonfinite = {name: _agreed(want[name], rivals[0][name]) for name in views}
        scales = self._scales(regime, want) if level != "exact" else dict.fromkeys(views, 0.0)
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

    def _scales(self, regime: Regime, want: dict[str, Array]) -> dict[str, float]:
        """The usual size of each output: in this regime or on normal inputs, whichever is more."""
        if regime not in ("normal", "rising", "falling"):
            samples = [self._usual_sizes(regime, [want]), self._usual_sizes("normal", [])]
        elif regime == "normal" or self._cost.work > _SCALE_WORK:
            samples = [self._usual_sizes("normal", [want])]
        else:
            samples = [_medians([want]), self._usual_sizes("normal", [])]
        return {name: max(each[name] for each in samples) for name in want}

    def _usual_sizes(self, regime: Regime, results: list[dict[str, Array]]) -> dict[str, float]:
        """A sum that happens to cancel is no measure, so a small output is drawn several times."""
        fewest = min(prod(view.shape) for view in self._binding.outputs.values())
        draws = min(_SCALE_SAMPLES // fewest, _SCALE_WORK // self._cost.work) + 1
        for _ in range(draws - len(results)):
            results.append(self._evaluate(self._draw(regime)))
        return _medians(results)

    def _nudged(self) -> dict[str, Array]:
        """Past a domain's end the reference may be undefined, and that end would go unjudged."""
        moved, views = nudged(self.inputs, self._random), self._binding.inputs
        for name, domain in self._binding.domains.items():
            if moved[name].dtype.kind == "f":
                moved[name] = np.asarray(np.clip(moved[name], *as_held(domain, views[name].dtype)))
        return moved

    def _draw(self, regime: Regime) -> dict[str, Array]:
        drawn = draw(self._binding, regime, self._random)
        return confined(self._binding, drawn, regime, self._random)

    def _evaluate(self, inputs: dict[str, Array], precision: Precision = "f64") -> dict[str, Array]:
        return evaluate(self._op, self._reference, self._binding, inputs, precision=precision)


def _agreed(want: Array, rival: Array) -> Array:
    """`want` where working precision gives the very same, else 0."""
    return np.where((want == rival) | (np.isnan(want) & np.isnan(rival)), want, 0.0)


def _medians(results: list[dict[str, Array]]) -> dict[str, float]:
    return {name: usual_size(np.stack([each[name] for each in results])) for name in results[0]}


def _pool_of(op: Op, case: Case) -> Binding | None:
    """The same call with fewer rows, if it has many and each is a row of the caller's too."""
    binding = case.binding
    views = (*binding.inputs.values(), *binding.outputs.values())
    if case.given:
        return None
    if len(binding.batch) != 1 or any(
        view.shape != view.abi_shape or not view.is_plain for view in views
    ):
        return None
    rows = max(_POOL_ROWS, _POOL_ELEMENTS * binding.batch[0] // elements_of(binding))
    if rows >= binding.batch[0]:
        return None
    return Calls(op, case.setting._replace(attrs=binding.attrs)).near((rows,), binding.symbols)
