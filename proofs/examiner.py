"""Takes one job through the proof worker, a step at a time, and writes its receipt."""

import hashlib
import math
import time
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.names import split_pin
from scellis.proofs.jobs import Finding, GradientJob, KernelJob, Step, Summary
from scellis.proofs.receipts import Failure, Obligation, Outcome, Receipt
from scellis.runtime.process import Worker

RUNNER = "1"
"""Raise this when cases, tolerances or the ABI change, so that older receipts are earned again."""

STEP_SECONDS = 20.0
_OPEN_SECONDS = 60
_WORK_PER_SECOND = 5e6  # far below what a software adapter and the oracle manage
_MEMORY = 4096 * MIB
_BYTES_PER_ELEMENT = 160


def runner_of(obligation: Obligation) -> str:
    """A generated kernel has no digest of its own, so its receipt names the generator's."""
    generated = obligation.kind == "kernel" and obligation.subject is None
    return f"{RUNNER}+{_generator_digest()}" if generated else RUNNER


@cache
def _generator_digest() -> str:
    parts = {each.name: each for each in files("scellis.runtime").iterdir() if "wgsl" in each.name}
    return hashlib.sha256(b"".join(parts[name].read_bytes() for name in sorted(parts))).hexdigest()


class Examiner:
    def __init__(self, step_seconds: float) -> None:
        self._worker = Worker("scellis.proofs.worker")
        self._step_seconds = step_seconds
        self._deadline = math.inf

    def close(self) -> None:
        self._worker.close()

    def examine(
        self, obligation: Obligation, job: KernelJob | GradientJob, deadline: float
    ) -> Receipt:
        """Stops at the first case that fails, or at `deadline` on the monotonic clock."""
        self._deadline = deadline
        device = job.device if isinstance(job, KernelJob) else None
        prefix = f"{device.backend}-{obligation.dtype}" if device else "oracle-f64"
        test = f"{split_pin(obligation.op)[0]}::{'forward' if device else 'gradient'}"
        progress: list[str] = []
        outcome: Outcome
        try:
            summary = self._run(obligation.kind, job, progress)
            outcome = "failed" if summary.finding else "passed"
        except ScellisError as error:
            problem = error.problems[0]
            cause = "limit" if problem.code == "limit" else "crash"
            outcome, summary = "interrupted", Summary(finding=Finding(cause, problem.message))
        failures = []
        if finding := summary.finding:
            at = progress[-1:] if finding.cause != "vacuous" else []
            case = "" if finding.place else f"{test}[{'-'.join([prefix, *at])}]"
            failures.append(Failure(case, finding.cause, finding.message, finding.place))
        return Receipt(
            obligation=obligation,
            device=device,
            runner=runner_of(obligation),
            outcome=outcome,
            cases=len(progress),
            worst=summary.worst,
            envelope=summary.envelope,
            failures=tuple(failures),
        )

    def _run(self, method: str, job: KernelJob | GradientJob, progress: list[str]) -> Summary:
        steps = self._call(method, job, list[Step] | Finding, _OPEN_SECONDS)
        if isinstance(steps, Finding):
            return Summary(finding=steps)
        for position, step in enumerate(steps):
            progress.append(step.label)
            seconds = self._step_seconds + step.work // _WORK_PER_SECOND
            if finding := self._call("step", position, Finding | None, seconds, step.elements):
                return Summary(finding=finding)
        summary: Summary = self._call("summary", None, Summary, _OPEN_SECONDS)
        return summary

    def _call(
        self, method: str, payload: object, kind: Any, seconds: float, elements: int = 0
    ) -> Any:
        if (seconds := min(seconds, round(self._deadline - time.monotonic(), 1))) <= 0:
            raise ScellisError.of("limit", "the time allowed for proofs ran out")
        memory = _MEMORY + _BYTES_PER_ELEMENT * elements
        answer = self._worker.call(method, payload, seconds=seconds, memory=memory)
        return msgspec.convert(answer, kind)
