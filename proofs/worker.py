"""The worker that runs proofs, one at a time; `jobs` has the protocol."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import msgspec

from scellis.entities.errors import Place, ScellisError
from scellis.proofs.jobs import Evidence, Finding, GradientJob, KernelJob, Proof, Step
from scellis.proofs.kinds import KINDS
from scellis.runtime.workers.serving import Handler, serve


class Desk:
    """A refusal that comes of the entity is a finding. Any other reaches the prover as it is."""

    proof: Proof

    def handlers(self) -> dict[str, Handler]:
        return {
            "open": self.open,
            "evidence": self.evidence,
            "step": self.step,
            "race": _race,
            "summary": lambda _: self.proof.summary(),
        }

    def open(self, payload: Any) -> list[Step] | Finding:
        kind, fields = payload
        start: Callable[..., Proof] = resolve_name(KINDS[kind].proof)
        arguments: tuple[object, ...]
        if kind == "kernel":
            from scellis.runtime.adapters import open_device

            job = msgspec.convert(fields, KernelJob)
            assert job.device
            arguments = job, open_device(job.device)
        else:
            arguments = (msgspec.convert(fields, GradientJob),)
        try:
            self.proof = start(*arguments)
        except ScellisError as error:
            return _finding(error)
        return self.proof.steps

    def step(self, position: int) -> Finding | None:
        try:
            return self.proof.run(position)
        except ScellisError as error:
            return _finding(error)

    def evidence(self, arrays: bool) -> Evidence:
        return self.proof.evidence(arrays) if hasattr(self.proof, "evidence") else Evidence()


def _race(payload: Any) -> list[float | None]:
    from scellis.proofs.race import race
    from scellis.runtime.adapters import open_device

    jobs = msgspec.convert(payload, list[KernelJob])
    assert jobs[0].device
    return race(jobs, open_device(jobs[0].device))


def _finding(error: ScellisError) -> Finding:
    problem = error.problems[0]
    if problem.code == "limit":  # It may be the machine's, such as memory that is short for now.
        raise error
    cause = "memory" if problem.code == "conformance" else "refused"
    message = problem.message + (f" ({problem.hint})" if problem.hint else "")
    if problem.file:
        cause = "compile" if problem.file.endswith(".wgsl") else "reference"
        return Finding(cause, message, Place(problem.file, problem.line, problem.column))
    return Finding(cause, message)


if __name__ == "__main__":
    serve(Desk().handlers())
