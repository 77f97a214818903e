"""Property tests of a reducer's declared laws and of its identity, on the oracle.

Floats are combined in float64, where rounding is far below any real difference: addition is
associative, and a law that is off by a millionth is not. Passing is evidence, not a formal proof.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scellis.entities.derived.reducers import dtypes_of, pair_of
from scellis.entities.grammar.syntax import number_of, parse
from scellis.entities.schema.records import Reducer
from scellis.entities.schema.signature import FLOATS, DType
from scellis.proofs.cases.values import Random, seeded
from scellis.proofs.jobs import Finding, GradientJob, Step, Summary
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.oracle.fold import Combine, combiner, identity_in
from scellis.runtime.oracle.functions import Array
from scellis.runtime.parcel import unwrap

_SAMPLES = 2048  # from each pool of values
_RATE = 1e-9  # of the largest value that takes part
_MODERATE = 100  # Past this, a side that isn't finite may only have overflowed.
_SIMPLEST = (0, 1, -1, 2, -2, 3, -3)


class _Equation(NamedTuple):
    """`sides` takes `combine`, the identity and the variables; it gives both sides, then the
    values on the way to them."""

    variables: str
    left: str
    right: str
    sides: Callable[..., Sequence[Array]]


def _regrouped(f: Combine, _: Array, a: Array, b: Array, c: Array) -> Sequence[Array]:
    ab, bc = f(a, b), f(b, c)
    return f(ab, c), f(a, bc), ab, bc


_LAWS = {
    "associative": [
        _Equation("abc", "combine(combine(a, b), c)", "combine(a, combine(b, c))", _regrouped)
    ],
    "commutative": [
        _Equation("ab", "combine(a, b)", "combine(b, a)", lambda f, _, a, b: (f(a, b), f(b, a)))
    ],
    "identity": [
        _Equation("a", "combine(identity, a)", "a", lambda f, e, a: (f(e, a), a)),
        _Equation("a", "combine(a, identity)", "a", lambda f, e, a: (f(a, e), a)),
        _Equation("a", "combine(identity, identity)", "identity", lambda f, e, _: (f(e, e), e)),
    ],
}


class LawCheck:
    def __init__(self, job: GradientJob) -> None:
        reducer = unwrap(job.parcel).nodes[job.op].entity.record
        assert isinstance(reducer, Reducer)
        self._reducer, self._seed = reducer, job.seed
        laws = (*sorted(reducer.laws), "identity")
        self._cases = [(dtype, law) for law in laws for dtype in dtypes_of(reducer)]
        self._worst = 0.0

    @property
    def steps(self) -> list[Step]:
        return [Step(f"{dtype}-{law}", _SAMPLES, _SAMPLES) for dtype, law in self._cases]

    def run(self, position: int) -> Finding | None:
        dtype, law = self._cases[position]
        random = seeded(self._seed, self._reducer.name, dtype, law)
        for equation in _LAWS[law]:
            test = _Test(self._reducer, dtype, equation)
            samples = _samples(self._reducer, dtype, len(equation.variables), random)
            shares = test.shares(samples)
            if (broken := shares > 1).any():
                claim = f"it is not {law}"
                if law == "identity":
                    claim = f"{_spell(identity_in(self._reducer, dtype))} is not its identity"
                example = test.describe(test.shrunk(samples[:, broken.argmax()]))
                return Finding("law", f"{claim}: {example}")
            self._worst = max(self._worst, float(shares.max()))
        return None

    def summary(self) -> Summary:
        return Summary(self._worst)


class _Test:
    """One equation at one dtype. Samples have a row for each variable."""

    def __init__(self, reducer: Reducer, dtype: DType, equation: _Equation) -> None:
        self._reducer, self._dtype, self._equation = reducer, dtype, equation

    def shares(self, samples: Array) -> Array:
        """For each sample, the difference of the sides as a share of what rounding explains."""
        left, right, *between = self._sides(samples)
        if self._dtype not in FLOATS:
            return np.where(left == right, 0, np.inf)
        with np.errstate(all="ignore"):
            size = np.abs([left, right, *between, *samples]).max(axis=0)
            shares = np.nan_to_num(np.abs(left - right) / (_RATE * size), nan=np.inf)
        same = (left == right) | (np.isnan(left) & np.isnan(right))
        overflowed = ~np.isfinite(size) & (np.abs(samples).max(axis=0) > _MODERATE)
        return np.where(same | overflowed, 0, shares)

    def shrunk(self, sample: Array) -> Array:
        """Make one value at a time simpler, for as long as the equation still fails."""
        while True:
            tries = [
                np.where(np.arange(len(sample)) == position, simpler, sample)
                for position, value in enumerate(sample.tolist())
                for simpler in _simpler(value, self._dtype)
            ]
            if not tries or not (broken := self.shares(np.transpose(tries)) > 1).any():
                return sample
            sample = tries[broken.argmax()]

    def describe(self, sample: Array) -> str:
        equation = self._equation
        left, right, *_ = (_spell(side[0]) for side in self._sides(sample[:, None]))
        values = zip(equation.variables, map(_spell, sample), strict=True)
        given = ", ".join(f"{name} = {value}" for name, value in values)
        return f"for {given}, {equation.left} is {left}, but {equation.right} is {right}"

    def _sides(self, samples: Array) -> Sequence[Array]:
        reducer, dtype = self._reducer, self._dtype
        values = samples if dtype in FLOATS else samples.astype(NUMPY_DTYPES[dtype])
        identity = np.full(samples.shape[1], identity_in(reducer, dtype))
        return self._equation.sides(combiner(reducer, dtype, np.float64), identity, *values)


def _samples(reducer: Reducer, dtype: DType, variables: int, random: Random) -> Array:
    """From each pool on its own, then from all of them mixed."""
    pools = [_held(pool, dtype) for pool in _pools(reducer, random)]
    pools = [pool for pool in (*pools, np.concatenate(pools)) if pool.size]
    return np.hstack([random.choice(pool, (variables, _SAMPLES)) for pool in pools])


def _pools(reducer: Reducer, random: Random) -> Iterator[Array]:
    signs = random.choice([-1, 1], _SAMPLES)
    yield np.arange(-4, 5)
    yield random.standard_normal(_SAMPLES)
    yield random.uniform(-_MODERATE, _MODERATE, _SAMPLES)
    yield signs * 10 ** random.uniform(-12, -1, _SAMPLES)
    for decades in (4.8, 9.6, 30):  # to near the end of f16, of the integers and of f32
        yield signs * 10 ** random.uniform(4, decades, _SAMPLES)
    yield np.array([-(2**31), 2**31 - 1, 2**32 - 1, -1, 0, 1])
    # A rule that changes at a constant shows there.
    terms = parse(pair_of(reducer)[1], "reference")
    written = np.array(
        [0, *(number_of(term.text) for term in terms if term.form == "number")], float
    )
    yield np.concatenate([sign * written + step for sign in (1, -1) for step in (-1, 0, 1)])


def _held(values: Array, dtype: DType) -> Array:
    """Those within the dtype's range, as it holds them, in float64."""
    kind = NUMPY_DTYPES[dtype]
    limits = np.finfo(kind) if dtype in FLOATS else np.iinfo(np.uint8 if dtype == "bool" else kind)
    inside = (float(limits.min) <= values) & (values <= float(limits.max))
    return np.asarray(values[inside].astype(kind), np.float64)


def _simpler(value: float, dtype: DType) -> list[float]:
    """Each is strictly simpler, so shrinking ends. The simplest come first."""
    nearby = [*_SIMPLEST, int(value / 2), int(value * 0.9), int(value)]
    held = _held(np.array(nearby, float), dtype).tolist()
    rounded = [float(f"{value:.{digits}g}") for digits in (1, 2, 3) if dtype in FLOATS]
    found = {each for each in (*held, *rounded) if _complexity(each) < _complexity(value)}
    return sorted(found, key=_complexity)


def _complexity(value: float) -> tuple[int, float, bool]:
    return len(repr(abs(value))) if value % 1 else 0, abs(value), value < 0


def _spell(value: float | Array) -> str:
    return f"{float(value) + 0.0:.12g}"
