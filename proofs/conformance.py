"""Runs a kernel's cases on a device and judges them. Only the proof worker imports this."""

import math
from collections.abc import Iterable, Iterator

from scellis.entities.calls.binding import Binding
from scellis.entities.derived.fused import Chain
from scellis.entities.schema.signature import FLOATS
from scellis.proofs.cases.extents import extent_of
from scellis.proofs.cases.generating import WORK, Case
from scellis.proofs.cases.probes import Probe, attr_probes, input_probes
from scellis.proofs.cases.schedule import Schedule
from scellis.proofs.cases.values import Random, seeded
from scellis.proofs.compounding import compounds
from scellis.proofs.envelope import Extent, widest
from scellis.proofs.jobs import Element, Evidence, Finding, KernelJob, Step, Summary
from scellis.proofs.scales import Scales
from scellis.proofs.tolerance import Array
from scellis.proofs.trials import Trial
from scellis.runtime.abi import Shader
from scellis.runtime.gpu import Gpu
from scellis.runtime.kernels.guarded import SENTINEL, Guarded
from scellis.runtime.wgsl.generator import generate

# As 16 bits and twice over as 32: zero, as in a run, then a large number of either sign.
_OLD_CONTENTS = (0x0000, 0x7000, 0xF000)
_FEWEST_ELEMENTS = 16
_OVERFLOW_WORK = 2**20  # of a case that is run again with other values
_ALL_SKIPPED = (
    f"the skips leave no case of {_FEWEST_ELEMENTS} elements or more, so nothing is shown"
)
_NO_CALL = "no call that the signature allows was found; loosen `where`, or give attrs defaults"
_NO_FORMULA = (
    "a value leaves the range of f32, and no run can foresee that in JavaScript, "
    "so use a stable form or the reference grammar, or skip such inputs with `outside`"
)
_NOTHING_SHOWN = "the reference is constant or never finite on the cases, so they prove nothing"


class Conformance:
    def __init__(self, job: KernelJob, gpu: Gpu) -> None:
        self._job, self._gpu = job, gpu
        self._schedule = Schedule(job)
        self._cases, self._costs = self._schedule.cases, self._schedule.costs
        self._scales = Scales(job.op, job.reference, generated=job.source is None)
        self._last: tuple[Trial, dict[str, Array], Element] | None = None
        self._proven: list[Extent] = []
        self._worst = 0.0
        self._overflows = False
        self._values: dict[str, set[float]] = {}  # of each output, enough to tell that they differ

    @property
    def steps(self) -> list[Step]:
        return self._schedule.steps

    def run(self, position: int) -> Finding | None:
        case, job = self._cases[position], self._job
        self._last = None
        random = seeded(job.seed, job.op.name, case.label)
        trial = Trial(job.op, job.reference, case, random, self._scales)
        launch = self._launch(case.binding, trial.inputs)
        outputs = launch.run()
        miss = trial.confused(outputs) or trial.worst(outputs)
        self._last = trial, outputs, miss
        if miss.share > 1:
            return Finding("mismatch", self._describe(miss, case, trial))
        for name, expected in trial.expected.items():
            if len(seen := self._values.setdefault(name, set())) < 2:
                seen.update(_ends(expected.judged))
        if finding := self._look_for_overflow(case, trial, outputs, random):
            return finding
        if case.is_guarded:
            return None
        if finding := self._repeat(case, trial, launch, outputs, position):
            return finding
        self._worst = max(self._worst, miss.share)
        # A sample's values may be too kind to admit its size.
        if case.widens and case.given is None:
            recipe = job.recipe if job.source else None
            self._proven.append(extent_of(job.op, case.admits or case.binding, recipe))
        return None

    def summary(self) -> Summary:
        job, steps = self._job, self.steps
        if not steps:
            return Summary(finding=Finding("vacuous", _NO_CALL))
        ran = max((step.elements for step in steps if step.skip is None), default=0)
        if not job.call and ran < min(_FEWEST_ELEMENTS, max(step.elements for step in steps)):
            return Summary(finding=Finding("vacuous", _ALL_SKIPPED))
        if max(map(len, self._values.values()), default=0) < (1 if job.call else 2):
            return Summary(finding=Finding("vacuous", _NOTHING_SHOWN))
        return Summary(self._worst, widest(self._proven), overflows=self._overflows)

    def evidence(self, arrays: bool) -> Evidence:
        if self._last is None:
            return Evidence()
        trial, got, worst = self._last
        if not arrays:
            return Evidence(worst)
        whole = {name: trial.whole(name) for name in got}
        want, bound = ({name: whole[name][part] for name in got} for part in (0, 1))
        return Evidence(worst, got, want, bound)

    def _look_for_overflow(
        self, case: Case, trial: Trial, outputs: dict[str, Array], random: Random
    ) -> Finding | None:
        """Between the calls of a chain, a value is an f32 on the oracle too."""
        job, cost = self._job, self._costs(case.binding)
        if not cost.rounds or cost.work > _OVERFLOW_WORK or Chain.named(job.op.pin):
            return None
        if job.source is None and not self._overflows:
            self._overflows = compounds(job.op, job.reference, case.binding)
        has_formula = job.op.reference != "javascript"
        if self._overflows and has_formula:
            return None
        for probe, tried, got in self._attempts(case, trial, outputs, random):
            if lost := tried.lost_to_range(got, however_small=probe.however_small):
                self._overflows = True
                if has_formula:
                    break
                if probe.is_ordinary:
                    self._last = tried, got, lost
                    return Finding(
                        "mismatch", f"{self._describe(lost, case, tried)}; {_NO_FORMULA}"
                    )
        return None

    def _attempts(
        self, case: Case, trial: Trial, outputs: dict[str, Array], random: Random
    ) -> Iterator[tuple[Probe, Trial, dict[str, Array]]]:
        """The case as it ran, and then its probes."""
        yield Probe(case, is_ordinary=not case.is_guarded), trial, outputs
        job, cost = self._job, self._costs(case.binding)
        probes = [*input_probes(case, trial.inputs, cost, random)]
        if job.source is None:
            probes += attr_probes(job.op, job.reference, case, trial.inputs, cost)
        for probe in probes:
            tried = Trial(job.op, job.reference, probe.case, random, self._scales)
            yield probe, tried, self._launch(probe.case.binding, tried.inputs).run()

    def _launch(self, binding: Binding, inputs: dict[str, Array]) -> Guarded:
        job = self._job
        if job.source is None:
            return Guarded(
                self._gpu, job.op, generate(job.op, job.reference, binding), binding, inputs
            )
        return Guarded(self._gpu, job.op, Shader(job.source, job.recipe), binding, inputs, job.file)

    def _repeat(
        self, case: Case, trial: Trial, launch: Guarded, first: dict[str, Array], position: int
    ) -> Finding | None:
        """Run again over other old contents. A `falling` case has the size of the one before it."""
        if case.regime == "falling" or self._costs(case.binding).work > WORK:
            return None
        old = _OLD_CONTENTS[position % len(_OLD_CONTENTS)]
        again = launch.run(old)
        if (name := _differing(first, again)) is None:
            return None
        miss = trial.worst(again)
        if miss.share <= 1 and "deterministic" not in self._job.op.determinism.values():
            return None
        self._last = trial, again, miss
        repeats = ((first, SENTINEL), (again, old)) * 2
        if not any(_differing(got, launch.run(fill)) for got, fill in repeats):
            return Finding("stale", f"{name} depends on what its buffer held before the kernel ran")
        if miss.share > 1:
            return Finding("mismatch", f"in a second run, {self._describe(miss, case, trial)}")
        message = f"two runs gave different {name}, but the op is declared deterministic"
        return Finding("nondeterministic", message)

    def _describe(self, miss: Element, case: Case, trial: Trial) -> str:
        view = case.binding.outputs[miss.output]
        style = ".9g" if view.dtype in FLOATS else ".0f"
        want = f"{miss.want:{style}} ± {miss.bound:.3g}"
        want = "no finite value" if math.isnan(miss.want) else want
        place = f"[{', '.join(map(str, miss.at))}]" if miss.at else ""
        message = f"{miss.output}{place} is {miss.got:{style}}, but the reference gives {want}"
        causes = [
            f"{name} = {array[miss.at].item():{'.9g' if array.dtype.kind == 'f' else 'd'}}"
            for name, array in trial.inputs.items()
            if array.shape == view.shape and not case.binding.symbols
        ]
        return f"{message} for {', '.join(causes)}" if causes else message


def _differing(first: dict[str, Array], second: dict[str, Array]) -> str | None:
    return next((name for name in first if first[name].tobytes() != second[name].tobytes()), None)


def _ends(values: Array) -> Iterable[float]:
    return (float(values.min()), float(values.max())) if values.size else ()
