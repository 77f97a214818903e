"""The cases of one kernel job, in order: what each costs, and which the author skips."""

import math
from collections.abc import Iterator
from functools import partial
from typing import get_args

import numpy as np
from msgspec.structs import replace

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.domains import overlap
from scellis.entities.checks.cases import bind_sample
from scellis.entities.grammar.sizes import names_in
from scellis.entities.kernels.skips import skipped_sizes, value_limits
from scellis.entities.schema.records import Op
from scellis.proofs.cases.admitted import admitted, narrowed, tiles_of
from scellis.proofs.cases.attr_ranges import sweep
from scellis.proofs.cases.cost import Cost, cost_of
from scellis.proofs.cases.filling import fills
from scellis.proofs.cases.generating import (
    DIMENSION,
    VALUE_REGIMES,
    WORK,
    Case,
    base_cases,
    extension_cases,
    slow_cases,
    swept_cases,
)
from scellis.proofs.cases.planting import Plant, plantable
from scellis.proofs.cases.settings import usual_setting
from scellis.proofs.cases.sizing import numbers_in
from scellis.proofs.cases.values import Regime
from scellis.proofs.jobs import KernelJob, Step
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.extremes import as_held, extremes_of, stray
from scellis.runtime.rounded_integers import rounds_integers

_STAND_IN_WORK = 2**14
_MOST_WORK = 2**20  # of a long case that is run again with other values
_SHORT_ROW = 256
_PLANTS: tuple[Plant, ...] = get_args(Plant)


class Schedule:
    def __init__(self, job: KernelJob) -> None:
        self._job = job
        per_output = job.source is not None and not (job.recipe.dispatch or job.recipe.passes)
        self._cost_of = partial(cost_of, job.op, job.reference, shares_nothing=per_output)
        self._costs: dict[int, tuple[Binding, Cost]] = {}  # Holding a binding keeps its `id`.
        op, when = narrowed(job.op, job.recipe.when), job.recipe.when
        cases = self._generated(op)
        if job.skips:
            cases += self._beside_skips(op, cases)
        cases = [
            self._narrowed(case) for case in (*admitted(job.op, when, self._samples()), *cases)
        ]
        derived = (*self._offset(cases), *self._filled(cases), *self._planted(cases))
        required = {case.label: case for case in (*cases, *derived)}
        slow = admitted(job.op, when, slow_cases(op, job.dtype, self.costs) if job.slow else [])
        more = [self._narrowed(case) for case in slow if case.label not in required]
        self.cases = [*required.values(), *more]
        self.steps = [self._step(case, slow=case.label not in required) for case in self.cases]

    def costs(self, binding: Binding) -> Cost:
        if id(binding) not in self._costs:
            self._costs[id(binding)] = binding, self._cost_of(binding)
        return self._costs[id(binding)][1]

    def _step(self, case: Case, *, slow: bool) -> Step:
        cost = self.costs(case.binding)
        return Step(case.label, cost.elements, cost.work, slow, self._skip(case), case.is_guarded)

    def _generated(self, op: Op) -> list[Case]:
        binding = self._job.binding
        cases = self._extension(op, binding) if binding else self._base(op)
        return admitted(self._job.op, self._job.recipe.when, cases)

    def _base(self, op: Op) -> list[Case]:
        job = self._job
        tiles = tiles_of(job.op, job.source, job.recipe)
        tiles += [number for skip in job.skips if skip.where for number in numbers_in(skip.where)]
        return base_cases(op, job.dtype, tiles, self.costs, generated=job.source is None)

    def _extension(self, op: Op, binding: Binding) -> list[Case]:
        job = self._job
        conditions = [*op.where, *(skip.where for skip in job.skips if skip.where)]
        names = {name for condition in conditions for name in names_in(condition)}
        # With a condition on the number of rows, fewer of them don't stand for the call.
        can_cut = names.isdisjoint({"batch", "outNumel"})
        most = job.device.limits.binding if job.device and can_cut else math.inf
        return [
            *swept_cases(op, binding, self.costs, sweep(job.source or "", job.ranges)),
            *extension_cases(op, binding, self.costs, new_variant=job.new_variant, most_bytes=most),
        ]

    def _samples(self) -> Iterator[Case]:
        """Those whose numbers this job's dtypes can hold."""
        job = self._job
        usual = usual_setting(job.op, job.dtype)
        for sample in () if job.call else job.op.samples:
            binding = bind_sample(job.op, sample, usual.dtypes)
            arrays = {name: np.array(value, np.float64) for name, value in sample.inputs.items()}
            with np.errstate(all="ignore"):
                given = {
                    n: each.astype(NUMPY_DTYPES[usual.dtypes[n]]) for n, each in arrays.items()
                }
            if binding.dtype == job.dtype and all(
                np.isfinite(each).all() if each.dtype.kind == "f" else (each == arrays[name]).all()
                for name, each in given.items()
            ):
                yield Case(binding, "normal", usual._replace(label=sample.name), given)

    def _beside_skips(self, op: Op, cases: list[Case]) -> list[Case]:
        """Skipped sizes must not take values with them: the kernel still meets those in a run."""
        job = self._job
        rules = (f"({skip.where}) == 0" for skip in job.skips if skip.where)
        nearby = self._generated(replace(op, where=(*op.where, *rules)))
        live = [case for case in (*cases, *nearby) if self._skip(case) is None]
        for label in dict.fromkeys(case.setting.label for case in cases if self._skip(case)):
            own = [case for case in live if case.setting.label == label]
            if own and not {case.regime for case in own}.issuperset(VALUE_REGIMES):
                best = min(own, key=self._distance_from_medium)
                live += [best._replace(regime=regime) for regime in VALUE_REGIMES]
        return live

    def _distance_from_medium(self, case: Case) -> float:
        return abs(math.log(self.costs(case.binding).work / _STAND_IN_WORK))

    def _planted(self, cases: list[Case]) -> Iterator[Case]:
        """At each size and setting that gets every regime, and in the longest reduction."""
        wanted = [(case, plant) for case in cases if case.regime == "zeros" for plant in _PLANTS]
        longest = self._longest(cases)
        cost = self.costs(longest.binding) if longest else None
        # A call with very many reductions of a length that the base cases met shows nothing new.
        if longest and cost and cost.terms > (DIMENSION if cost.work > WORK else 1):
            wanted += [(longest, "nan"), (longest, "inf")]
        for case, plant in wanted:
            if plantable(case.binding, plant):
                yield case._replace(
                    regime="zeros" if plant == "nonfinite" else "normal", plant=plant
                )

    def _offset(self, cases: list[Case]) -> Iterator[Case]:
        """Once for each setting, and for lone rows. A generated kernel never rearranges a formula,
        as one does that takes a variance for the mean square less the squared mean."""
        live = [case for case in cases if self._job.source and self._skip(case) is None]
        medium = {case.setting.label: case for case in reversed(live) if case.regime == "zeros"}
        for case in live:
            cost = self.costs(case.binding)
            is_long = case.regime == "huge" and cost.terms > _SHORT_ROW and cost.work <= _MOST_WORK
            if is_long or case is medium.get(case.setting.label):
                yield case._replace(regime="offset", widens=False)

    def _filled(self, cases: list[Case]) -> Iterator[Case]:
        """Once for each setting, and in the longest reduction, which may have code of its own.

        A generated kernel has start values only in its reductions, and the same in each setting.
        """
        live = [case for case in cases if case.regime == "zeros" and self._skip(case) is None]
        wanted = list({case.setting.label: case for case in live}.values())
        if self._job.source is None:
            wanted = [case for case in wanted if self.costs(case.binding).terms > 1][:1]
        elif longest := self._longest(cases):
            cost = self.costs(longest.binding)
            wanted += [longest] if cost.terms > 1 and cost.work <= _MOST_WORK else []
        for case in wanted:
            if rounds_integers(self._job.op, self._job.reference, case.binding):
                continue  # A run keeps the dtype's ends from such a kernel.
            cost = self.costs(case.binding)
            for fill in fills(case.binding):
                # At the dtype's end, the order of a sum decides whether it overflows.
                if not (fill.level == "limit" and cost.only_sums and cost.terms > 1):
                    regime: Regime = "normal" if fill.is_guarded else "wide"
                    yield case._replace(regime=regime, fill=fill, widens=False)

    def _longest(self, cases: list[Case]) -> Case | None:
        live = (case for case in cases if case.given is None and self._skip(case) is None)
        return max((c for c in live if c.widens), key=self._length_then_thrift, default=None)

    def _length_then_thrift(self, case: Case) -> tuple[int, int]:
        cost = self.costs(case.binding)
        return cost.terms, -cost.work

    def _narrowed(self, case: Case) -> Case:
        """Values that the kernel skips are never drawn."""
        domains = dict(case.binding.domains)
        for name, bounds, _ in value_limits(self._job.skips, case.binding):
            domains[name] = overlap(bounds, domains.get(name))
        if domains == case.binding.domains:
            return case
        return case._replace(binding=replace(case.binding, domains=domains))

    def _skip(self, case: Case) -> str | None:
        binding = case.binding
        for name, bounds, reason in value_limits(self._job.skips, binding):
            held = as_held(overlap(bounds, binding.domains.get(name)), binding.inputs[name].dtype)
            ends = extremes_of(case.given[name]) if case.given else held
            if stray(ends, held) is not None:  # An empty interval doesn't hold its own ends.
                return reason
        return skipped_sizes(self._job.skips, binding)
