"""Earns receipts on one device: by a whole proof, or by one that extends an envelope."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from msgspec.structs import replace

from scellis.entities.calls.binding import Binding
from scellis.entities.errors import ScellisError
from scellis.entities.kernels.recipes import missing_features
from scellis.entities.progress import task
from scellis.entities.wgsl.module import has_workgroup_memory
from scellis.proofs.catalogue import job_for, list_cases
from scellis.proofs.envelope import Extent, widest
from scellis.proofs.examiner import STEP_SECONDS, CaseResult, Examiner, runner_of
from scellis.proofs.jobs import Job, KernelJob
from scellis.proofs.obligations import obligations
from scellis.proofs.panel import examine_all
from scellis.proofs.receipts import Failure, Obligation, Overreach, Receipt, Receipts
from scellis.resolver.closure import Closure
from scellis.runtime.devices import ADAPTER_HINT, Profile

_JOBS_PER_WORKER = 3  # A worker takes about as long to start as so many small proofs do.
_RECEIPTS_KEPT = 4096  # in memory; the others are read again


class Prover:
    """Starts its worker only when a receipt is missing. Threads may share one."""

    def __init__(
        self,
        profile: Profile | None,
        receipts: Receipts,
        *,
        seed: int = 0,
        step_seconds: float = STEP_SECONDS,
    ) -> None:
        self.profile, self.receipts, self._seed = profile, receipts, seed
        self._examiner, self._step_seconds = Examiner(step_seconds), step_seconds
        self.lock = threading.RLock()  # A caller holds it to make several steps one.
        self._known: OrderedDict[Obligation, Receipt] = OrderedDict()

    def close(self) -> None:
        """End the worker. A later proof starts a new one."""
        self._examiner.close()

    def prove(
        self,
        closure: Closure,
        pins: Iterable[str],
        *,
        force: bool = False,
        seconds: float | None = None,
    ) -> list[Receipt]:
        """A receipt for each obligation of these entities, whatever its outcome."""
        return self.discharge(closure, obligations(closure, pins), force=force, seconds=seconds)

    def discharge(
        self,
        closure: Closure,
        due: Sequence[Obligation],
        *,
        force: bool = False,
        seconds: float | None = None,
        workers: int = 1,
    ) -> list[Receipt]:
        """`force` ignores stored receipts. What is unfinished after `seconds` is interrupted."""
        self._need_adapter(due)
        deadline = _deadline(seconds)
        with self.lock, task("Proving", len(due)) as advance:
            found = {each: self._receipt_or_job(closure, each, force=force) for each in due}
            receipts = {each: got for each, got in found.items() if isinstance(got, Receipt)}
            jobs = {each: got for each, got in found.items() if not isinstance(got, Receipt)}
            advance(len(receipts))
            with self._examiners(min(workers, len(jobs) // _JOBS_PER_WORKER)) as examiners:
                for receipt in examine_all(examiners, jobs, deadline):
                    receipts[receipt.obligation] = self._kept(receipt)
                    advance(1)
        return [receipts[each] for each in due]

    def run_cases(
        self,
        closure: Closure,
        obligation: Obligation,
        names: Collection[str] | None = None,
        *,
        slow: bool = False,
        arrays: bool = False,
        seconds: float | None = None,
    ) -> Iterator[CaseResult]:
        """Run those of `list_cases` that are named (None: all), and go on after a failure.

        Reads and writes no receipt: only a whole proof shows that the cases aren't vacuous.
        """
        self._need_adapter([obligation])
        job = job_for(closure, obligation, self.profile, self._seed, slow=slow)
        backend, deadline = self.profile.backend if self.profile else "", _deadline(seconds)
        for name, _, skip in list_cases(closure, obligation, backend, slow=slow):
            if names is not None and name not in names:
                continue
            if skip is not None:
                yield CaseResult(name, "skipped", Failure(name, "skip", skip))
            elif failure := _unsupported(job):
                yield CaseResult(name, "skipped", failure)
            else:
                with self.lock:
                    result = self._examiner.run_case(obligation, job, name, deadline, arrays=arrays)
                yield result

    def known(self, obligation: Obligation) -> Receipt | None:
        """The receipt that is in memory. It waits for no proof, and reads no file."""
        return self._known.get(obligation)

    def base(self, closure: Closure, obligation: Obligation) -> Receipt:
        """The stored receipt, or else that of a proof on the base envelope."""
        with self.lock:
            found = self._receipt_or_job(closure, obligation)
            if isinstance(found, Receipt):
                return found
            return self._kept(self._examiner.examine(obligation, found, math.inf))

    def job_at(self, closure: Closure, obligation: Obligation, binding: Binding) -> KernelJob:
        job = job_for(closure, obligation, self.profile, self._seed)
        assert isinstance(job, KernelJob)
        return replace(job, call=(binding.input_types(), binding.attrs))

    def extend(self, base: Receipt, job: KernelJob, call: Extent, wanted: Extent) -> Receipt:
        """Prove the job's call, and add the verdict to the receipt."""
        with self.lock:
            proof = self._examiner.examine(base.obligation, job, math.inf)
            # Another process may have added to it meanwhile.
            base = self._stored(base.obligation) or self._known.get(base.obligation, base)
            if proof.passed:
                self._kept(_joined(base, proof, call, wanted))
            elif proof.outcome == "failed":
                overreach = Overreach(wanted, proof.failures[0])
                self._kept(replace(base, overreaches=(*base.overreaches, overreach)))
            return proof

    def race(self, jobs: list[KernelJob]) -> list[float | None]:
        with self.lock:
            return self._examiner.race(jobs)

    def _need_adapter(self, due: Sequence[Obligation]) -> None:
        if self.profile is None and (kernels := [each for each in due if each.kind == "kernel"]):
            message = f"{kernels[0]} can only be proven on a WebGPU adapter, and none is in use"
            raise ScellisError.of(
                "conformance", message, f"drop `--device reference`, or {ADAPTER_HINT}"
            )

    def _receipt_or_job(
        self, closure: Closure, obligation: Obligation, *, force: bool = False
    ) -> Receipt | Job:
        if not force and (receipt := self._stored(obligation) or self._known.get(obligation)):
            return self._remembered(receipt)
        job = job_for(closure, obligation, self.profile, self._seed)
        if failure := _unsupported(job):
            return _skipped(obligation, self.profile, failure)
        return job

    @contextmanager
    def _examiners(self, count: int) -> Iterator[list[Examiner]]:
        """The lasting one, and others for this block."""
        with ExitStack() as stack:
            others = (closing(Examiner(self._step_seconds)) for _ in range(count - 1))
            yield [self._examiner, *map(stack.enter_context, others)]

    def _stored(self, obligation: Obligation) -> Receipt | None:
        device = self.profile if obligation.kind == "kernel" else None
        return self.receipts.get(obligation, device, runner_of(obligation))

    def _kept(self, receipt: Receipt) -> Receipt:
        if receipt.outcome != "interrupted":
            self.receipts.put(self._remembered(receipt))
        return receipt

    def _remembered(self, receipt: Receipt) -> Receipt:
        """A registry's prover lasts, and meets ever new entities."""
        self._known[receipt.obligation] = receipt
        if len(self._known) > _RECEIPTS_KEPT:
            self._known.popitem(last=False)
        return receipt


def _deadline(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def _unsupported(job: Job) -> Failure | None:
    if not (isinstance(job, KernelJob) and job.device):
        return None
    if job.device.backend == "opengl" and has_workgroup_memory(job.source or ""):
        return Failure("", "unsupported", "OpenGL doesn't bound indices into workgroup memory")
    features = missing_features(job.recipe.when, job.device.features)
    if lacking := {*job.device.lacks(job.op, job.dtype), *features}:
        return Failure("", "unsupported", f"the device has no {', '.join(sorted(lacking))}")
    return None


def _joined(base: Receipt, proof: Receipt, call: Extent, wanted: Extent) -> Receipt:
    own = (each for each in proof.envelope if each.ranges == call.ranges)
    won = (replace(each, ranges=wanted.ranges) for each in own)
    verdicts = {base.nonfinite, proof.nonfinite} - {None}
    return replace(
        base,
        envelope=widest((*base.envelope, *won)),
        cases=base.cases + proof.cases,
        nonfinite=all(verdicts) if verdicts else None,
        overflows=base.overflows or proof.overflows,
    )


def _skipped(obligation: Obligation, device: Profile | None, failure: Failure) -> Receipt:
    return Receipt(
        obligation=obligation,
        device=device,
        runner=runner_of(obligation),
        outcome="skipped",
        failures=(failure,),
    )
