"""Runs a kernel's cases on a device and judges them. Only the proof worker imports this."""

import math
from collections.abc import Iterable

from scellis.entities.binding import Binding
from scellis.proofs.cases import WORK, Case
from scellis.proofs.envelope import Extent, widest
from scellis.proofs.jobs import Element, Evidence, Finding, KernelJob, Step, Summary
from scellis.proofs.schedule import Schedule
from scellis.proofs.settings import extent_of
from scellis.proofs.tolerance import Array
from scellis.proofs.trials import Trial
from scellis.proofs.values import seeded
from scellis.runtime.abi import Shader
from scellis.runtime.gpu import Gpu
from scellis.runtime.launch import launch_arrays
from scellis.runtime.wgsl import generate

_RACE_WORK = 256
_NO_CALL = "no call that the signature allows was found; loosen `where`, or give attrs defaults"
_NOTHING_SHOWN = "the reference is constant or never finite on the cases, so they prove nothing"


class Conformance:
    def __init__(self, job: KernelJob, gpu: Gpu) -> None:
        self._job, self._gpu = job, gpu
        self._schedule = Schedule(job)
        self._cases, self._costs = self._schedule.cases, self._schedule.costs
        self._last: tuple[Trial, dict[str, Array], Element] | None = None
        self._proven: list[Extent] = []
        self._worst = 0.0
        self._values: set[float] = set()  # enough of those judged to tell that they differ

    @property
    def steps(self) -> list[Step]:
        return self._schedule.steps

    def run(self, position: int) -> Finding | None:
        case, job = self._cases[position], self._job
        random = seeded(job.seed, job.op.name, case.label)
        trial = Trial(job.op, job.reference, case, random)
        self._last = None
        outputs = self._launch(case.binding, trial.inputs)
        miss = trial.worst(outputs)
        self._last = trial, outputs, miss
        if miss.share > 1:
            return Finding("mismatch", self._describe(miss, case, trial))
        if finding := self._repeat(case, trial.inputs, outputs):
            return finding
        self._worst = max(self._worst, miss.share)
        self._proven.append(extent_of(job.op, case.binding))
        for expected in trial.expected.values() if len(self._values) < 2 else ():
            self._values.update(_ends(expected.judged))
        return None

    def summary(self) -> Summary:
        if not self._cases:
            return Summary(finding=Finding("vacuous", _NO_CALL))
        if len(self._values) < (1 if self._job.call else 2):
            return Summary(finding=Finding("vacuous", _NOTHING_SHOWN))
        return Summary(self._worst, widest(self._proven))

    def evidence(self, arrays: bool) -> Evidence:
        if self._last is None:
            return Evidence()
        trial, got, worst = self._last
        if not arrays:
            return Evidence(worst)
        whole = {name: trial.whole(name) for name in got}
        want, bound = ({name: whole[name][part] for name in got} for part in (0, 1))
        return Evidence(worst, got, want, bound)

    def _launch(self, binding: Binding, inputs: dict[str, Array]) -> dict[str, Array]:
        job = self._job
        if job.source is None:
            shader = generate(job.op, job.reference, binding)
        else:
            shader = Shader(job.source, job.dispatch)
        return launch_arrays(
            self._gpu, job.op, shader, binding, inputs, guarded=True, file=job.file
        )

    def _repeat(
        self, case: Case, inputs: dict[str, Array], first: dict[str, Array]
    ) -> Finding | None:
        """A race needs room to show. A `falling` case has the size of the one before it."""
        worthwhile = (
            _RACE_WORK <= self._costs(case.binding).work <= WORK and case.regime != "falling"
        )
        if not (worthwhile and "deterministic" in self._job.op.determinism.values()):
            return None
        for name, again in self._launch(case.binding, inputs).items():
            if again.tobytes() != first[name].tobytes():
                message = f"two runs gave different {name}, but the op is declared deterministic"
                return Finding("nondeterministic", message)
        return None

    def _describe(self, miss: Element, case: Case, trial: Trial) -> str:
        want = "no finite value" if math.isnan(miss.want) else f"{miss.want:.9g} ± {miss.bound:.3g}"
        place = f"[{', '.join(map(str, miss.at))}]" if miss.at else ""
        message = f"{miss.output}{place} is {miss.got:.9g}, but the reference gives {want}"
        shape = case.binding.outputs[miss.output].shape
        causes = [
            f"{name} = {array[miss.at].item():.9g}"
            for name, array in trial.inputs.items()
            if array.shape == shape and not case.binding.symbols
        ]
        return f"{message} for {', '.join(causes)}" if causes else message


def _ends(values: Array) -> Iterable[float]:
    return (float(values.min()), float(values.max())) if values.size else ()
