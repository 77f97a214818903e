"""Takes one job through the proof worker, a step at a time, and writes its receipt."""

import hashlib
import math
import time
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.schema.signature import spell_bounds
from scellis.proofs.catalogue import case_name
from scellis.proofs.jobs import Element, Evidence, Finding, Job, KernelJob, Step, Summary
from scellis.proofs.receipts import Failure, Obligation, Outcome, Receipt, Skipped
from scellis.runtime.workers.process import Worker

RUNNER = "8"
"""Raise this when cases, tolerances or the ABI change, so that older receipts are earned again."""

STEP_SECONDS = 20.0
_OPEN_SECONDS = 60
_ATTEMPTS = 2  # for a worker that crashed or couldn't start
_WORK_PER_SECOND = 5e6  # far below what a software adapter and the oracle manage
_MEMORY = 4096 * MIB
_BYTES_PER_ELEMENT = 160
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",  # Its idle threads spin, on cores that the device needs.
    # glibc would hand each large temporary back to the system, and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(256 * MIB),
}


def runner_of(obligation: Obligation) -> str:
    """A generated kernel has no digest of its own, so its receipt names the generator's."""
    generated = obligation.kind == "kernel" and obligation.subject is None
    return f"{RUNNER}+{_generator_digest()}" if generated else RUNNER


@cache
def _generator_digest() -> str:
    parts = {each.name: each for each in files("scellis.runtime.wgsl").iterdir() if each.is_file()}
    return hashlib.sha256(b"".join(parts[name].read_bytes() for name in sorted(parts))).hexdigest()


class CaseResult(NamedTuple):
    name: str
    outcome: Outcome
    failure: Failure | None = None  # why it didn't pass; a skip: `skip`, `unsupported`, `nonfinite`
    evidence: Evidence = Evidence()
    seconds: float = 0.0

    @property
    def worst(self) -> Element | None:
        return self.evidence.worst


class Examiner:
    """A worker that crashed or couldn't start gets a second attempt. A finding never does."""

    def __init__(self, step_seconds: float) -> None:
        self._worker = Worker("scellis.proofs.worker", _TUNING)
        self._step_seconds = step_seconds
        self._deadline = math.inf
        self._open_job: Job | None = None
        self._steps: list[Step] = []  # of the open job

    def close(self) -> None:
        self._worker.close()

    def abandon(self) -> None:
        """End the proof that another thread is in, without a second attempt."""
        self._deadline = -math.inf
        self.close()

    def examine(self, obligation: Obligation, job: Job, deadline: float) -> Receipt:
        """Stops at the first case that fails, or at `deadline` on the monotonic clock."""
        self._deadline = deadline
        for _ in range(_ATTEMPTS):
            receipt = self._examine_once(obligation, job)
            if all(failure.cause != "crash" for failure in receipt.failures):
                break
        return receipt

    def run_case(
        self, obligation: Obligation, job: Job, name: str, deadline: float, *, arrays: bool
    ) -> CaseResult:
        """The job stays open in the worker, for the next case of the same one."""
        self._deadline = deadline
        for _ in range(_ATTEMPTS):
            result = self._run_case(obligation, job, name, arrays)
            if result.failure is None or result.failure.cause != "crash":
                break
        return result

    def race(self, jobs: list[KernelJob]) -> list[float | None]:
        """The seconds that each job's kernel takes for their one call, if the device takes it."""
        self._deadline = math.inf
        times: list[float | None] = self._call("race", jobs, list[float | None], _OPEN_SECONDS)
        return times

    def _examine_once(self, obligation: Obligation, job: Job) -> Receipt:
        progress: list[str] = []
        outcome: Outcome
        nonfinite = None
        mishandled: list[Skipped] = []
        try:
            summary = self._run(obligation, job, progress)
            if summary.finding is None:
                nonfinite = self._takes_nonfinite(mishandled)
            elif summary.finding.cause == "vacuous" and self._takes_nonfinite([]):
                nonfinite = True  # A reference such as `isnan` is constant on all else.
            if nonfinite:
                summary = self._call("summary", None, Summary, _OPEN_SECONDS)
            outcome = "failed" if summary.finding else "passed"
        except ScellisError as error:
            outcome, summary = "interrupted", Summary(finding=_interruption(error))
        failures = []
        if finding := summary.finding:
            label = progress[-1] if progress and finding.cause != "vacuous" else ""
            failures.append(_failure(case_name(obligation, _backend(job), label), finding))
        return Receipt(
            obligation=obligation,
            device=job.device if isinstance(job, KernelJob) else None,
            runner=runner_of(obligation),
            outcome=outcome,
            cases=len(progress),
            worst=summary.worst,
            envelope=summary.envelope,
            failures=tuple(failures),
            skips=(*self._skipped(obligation, job), *mishandled),
            nonfinite=nonfinite,
            overflows=summary.overflows,
        )

    def _run(self, obligation: Obligation, job: Job, progress: list[str]) -> Summary:
        if finding := self._open(obligation, job):
            return Summary(finding=finding)
        for position, step in enumerate(self._steps):
            if step.skip is None and not step.nonfinite:
                progress.append(step.label)
                if finding := self._step(position):
                    return Summary(finding=finding)
        summary: Summary = self._call("summary", None, Summary, _OPEN_SECONDS)
        return summary

    def _takes_nonfinite(self, mishandled: list[Skipped]) -> bool | None:
        """These steps come last, since a hang on them costs the worker but not the proof."""
        due = [at for at, step in enumerate(self._steps) if step.nonfinite and step.skip is None]
        try:
            for at in due:
                if finding := self._step(at):
                    like = f"values like those of the case {self._steps[at].label}"
                    mishandled.append(Skipped(like, finding.message))
                    return False
        except ScellisError as error:
            if error.problems[0].code != "limit" or self._deadline - time.monotonic() < 1:
                raise
            return False
        return True if due else None

    def _skipped(self, obligation: Obligation, job: Job) -> Iterator[Skipped]:
        for skip in job.skips if isinstance(job, KernelJob) else ():
            for name, bounds in skip.outside.items():
                yield Skipped(f"{name} outside {spell_bounds(bounds)}", skip.reason)
            if skip.where:
                yield Skipped(f"calls where {skip.where}", skip.reason)
        for step in self._steps:
            if step.skip is not None:
                yield Skipped(case_name(obligation, _backend(job), step.label), step.skip)

    def _run_case(self, obligation: Obligation, job: Job, name: str, arrays: bool) -> CaseResult:
        try:
            is_open = self._open_job is job and self._worker.running
            if not is_open and (finding := self._open(obligation, job)):
                return CaseResult(name, "failed", _failure(name, finding))
            names = [case_name(obligation, _backend(job), step.label) for step in self._steps]
            position, start = names.index(name), time.monotonic()
            finding = self._step(position)
            elements = self._steps[position].elements
            evidence = self._call("evidence", arrays, Evidence, _OPEN_SECONDS, elements)
        except ScellisError as error:
            return CaseResult(name, "interrupted", _failure(name, _interruption(error)))
        failure = _failure(name, finding) if finding else None
        outcome: Outcome = "failed" if failure else "passed"
        if finding and self._steps[position].nonfinite and not finding.place:
            message = f"the kernel is not given infinities or NaN, since {finding.message}"
            outcome, failure = "skipped", Failure(name, "nonfinite", message)
        return CaseResult(name, outcome, failure, evidence, time.monotonic() - start)

    def _open(self, obligation: Obligation, job: Job) -> Finding | None:
        self._open_job, self._steps = None, []
        seconds = self._allowed(job, _OPEN_SECONDS)
        steps = self._call("open", (obligation.kind, job), list[Step] | Finding, seconds)
        if isinstance(steps, Finding):
            return steps
        self._open_job, self._steps = job, steps
        return None

    def _step(self, position: int) -> Finding | None:
        step = self._steps[position]
        seconds = self._allowed(self._open_job, self._step_seconds + step.work // _WORK_PER_SECOND)
        found: Finding | None = self._call("step", position, Finding | None, seconds, step.elements)
        return found

    def _allowed(self, job: Job | None, usual: float) -> float:
        """A generated kernel always ends, but may be slow to compile: it has until the deadline."""
        generated = isinstance(job, KernelJob) and job.source is None
        return math.inf if generated and math.isfinite(self._deadline) else usual

    def _call(
        self, method: str, payload: object, kind: Any, seconds: float, elements: int = 0
    ) -> Any:
        if (seconds := min(seconds, round(self._deadline - time.monotonic(), 1))) <= 0:
            raise ScellisError.of("limit", "the time allowed for proofs ran out")
        memory = _MEMORY + _BYTES_PER_ELEMENT * elements
        answer = self._worker.call(method, payload, seconds=seconds, memory=memory)
        return msgspec.convert(answer, kind)


def _backend(job: Job) -> str:
    return job.device.backend if isinstance(job, KernelJob) and job.device else ""


def _interruption(error: ScellisError) -> Finding:
    problem = error.problems[0]
    return Finding("limit" if problem.code == "limit" else "crash", problem.message)


def _failure(case: str, finding: Finding) -> Failure:
    return Failure("" if finding.place else case, finding.cause, finding.message, finding.place)
