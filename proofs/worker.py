"""The worker that runs proofs, one at a time; `jobs` has the protocol."""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from scellis.entities.errors import Place, ScellisError
from scellis.proofs.jobs import Finding, GradientJob, KernelJob, Step, Summary
from scellis.runtime.serving import serve


class Proof(Protocol):
    @property
    def steps(self) -> list[Step]: ...
    def run(self, position: int) -> Finding | None: ...
    def summary(self) -> Summary: ...


class _Desk:
    """A refusal that comes of the entity is a finding. Any other reaches the prover as it is."""

    proof: Proof

    def kernel(self, payload: Any) -> list[Step] | Finding:
        from scellis.proofs.conformance import Conformance
        from scellis.runtime.gpu import open_device

        job = msgspec.convert(payload, KernelJob)
        gpu = open_device(job.device)
        return self._open(lambda: Conformance(job, gpu))

    def gradient(self, payload: Any) -> list[Step] | Finding:
        from scellis.proofs.gradients import GradientCheck

        return self._open(lambda: GradientCheck(msgspec.convert(payload, GradientJob)))

    def step(self, position: int) -> Finding | None:
        try:
            return self.proof.run(position)
        except ScellisError as error:
            return _finding(error)

    def _open(self, start: Callable[[], Proof]) -> list[Step] | Finding:
        try:
            self.proof = start()
        except ScellisError as error:
            return _finding(error)
        return self.proof.steps


def _finding(error: ScellisError) -> Finding:
    problem = error.problems[0]
    if problem.code == "limit":  # It may be the machine's, such as memory that is short for now.
        raise error
    cause = "memory" if problem.code == "conformance" else "refused"
    message = problem.message + (f" ({problem.hint})" if problem.hint else "")
    if problem.file:
        return Finding("compile", message, Place(problem.file, problem.line, problem.column))
    return Finding(cause, message)


if __name__ == "__main__":
    desk = _Desk()
    serve(
        {
            "kernel": desk.kernel,
            "gradient": desk.gradient,
            "step": desk.step,
            "summary": lambda _: desk.proof.summary(),
        }
    )
