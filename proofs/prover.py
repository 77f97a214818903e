"""Earns receipts on one device, and says whether a kernel may run a call."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from msgspec.structs import replace

from scellis.entities.calls.binding import Binding, TensorType
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.kernels.recipes import admits, missing_features, recipe_of
from scellis.entities.kernels.skips import skipped_sizes, skips_of
from scellis.entities.progress import task
from scellis.entities.schema.signature import DType
from scellis.entities.wgsl.module import has_workgroup_memory
from scellis.proofs.cases.attr_ranges import widened
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.cases.extents import extent_of
from scellis.proofs.catalogue import job_for, list_cases
from scellis.proofs.envelope import Extent, widest
from scellis.proofs.examiner import STEP_SECONDS, CaseResult, Examiner, runner_of
from scellis.proofs.jobs import Job, KernelJob
from scellis.proofs.obligations import kernel_obligation, obligations
from scellis.proofs.panel import examine_all
from scellis.proofs.receipts import Failure, Obligation, Overreach, Receipt, Receipts
from scellis.proofs.timings import GENERATED, Times, Timings, size_class
from scellis.resolver.closure import Closure
from scellis.runtime.devices import ADAPTER_HINT, Profile

# A hang is no verdict, but a body that calls the op in a loop must not wait for it each time.
_PAUSE_SECONDS = 60
_JOBS_PER_WORKER = 3  # A worker takes about as long to start as so many small proofs do.
_LARGE_CALL = 1 << 23  # elements; its proof takes longer than a new worker's start
# Below both, no kernel can save the time that its race and its proof take.
_RACED_WORK, _RACED_ELEMENTS = 1 << 23, 1 << 20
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
        self._profile, self._receipts, self._seed = profile, receipts, seed
        self._examiner, self._step_seconds = Examiner(step_seconds), step_seconds
        self._lock = threading.Lock()
        self._known: OrderedDict[Obligation, Receipt] = OrderedDict()
        self._paused: dict[Obligation, tuple[float, Extent, str]] = {}

    def close(self) -> None:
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
        with self._lock, task("Proving", len(due)) as advance:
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
        job = job_for(closure, obligation, self._profile, self._seed, slow=slow)
        backend, deadline = self._profile.backend if self._profile else "", _deadline(seconds)
        for name, _, skip in list_cases(closure, obligation, backend, slow=slow):
            if names is not None and name not in names:
                continue
            if skip is not None:
                yield CaseResult(name, "skipped", Failure(name, "skip", skip))
            elif failure := _unsupported(job):
                yield CaseResult(name, "skipped", failure)
            else:
                with self._lock:
                    result = self._examiner.run_case(obligation, job, name, deadline, arrays=arrays)
                yield result

    def covers(
        self,
        closure: Closure,
        op_pin: str,
        kernel_pin: str | None,
        binding: Binding,
        *,
        seconds: float | None = None,
    ) -> str | None:
        """None if the kernel (None: the generated one) may run this call, else why it may not.

        Proves the kernel on first use, and extends its envelope where the call lies outside.
        """
        if self._profile is None:
            return "no WebGPU adapter is in use"
        op = closure.nodes[op_pin].entity
        kernel = closure.nodes[kernel_pin].entity if kernel_pin else None
        assert binding.dtype
        obligation = kernel_obligation(op, kernel, binding.dtype)
        recipe = recipe_of(op, kernel, binding.dtype) if kernel else None
        if recipe and not admits(recipe.when, binding, self._profile.features):
            return "its `when` doesn't admit this call"
        if (skip := skipped_sizes(skips_of(op, kernel, binding.dtype), binding)) is not None:
            return f"it skips this call: {skip}"
        extent = extent_of(op.as_op, binding, recipe)
        if (known := self._known.get(obligation)) and known.holds(extent):
            return None
        with self._lock, task(f"Proving {op_pin}"):
            until, hung_at, reason = self._paused.get(obligation, (0.0, extent, ""))
            if time.monotonic() < until and extent.holds(hung_at):
                return reason
            refusal = self._admit(closure, obligation, binding, extent, _deadline(seconds))
            if sum(math.prod(view.shape) for view in binding.inputs.values()) >= _LARGE_CALL:
                self._examiner.close()  # It would keep that proof's memory while the call runs.
            return refusal

    def faster(
        self, closure: Closure, op_pin: str, kernels: list[str], binding: Binding
    ) -> list[str]:
        """Those that beat the generated kernel at this size, the fastest first. It proves none."""
        op = closure.nodes[op_pin].entity
        cost = cost_of(op.as_op, op.source(closure.read), binding)
        if self._profile is None or (cost.work < _RACED_WORK and cost.elements < _RACED_ELEMENTS):
            return []
        timings = Timings(self._receipts.folder, op, self._profile)
        standing = timings.by_class().get(size := size_class(binding, kernels))
        if standing is None or standing.is_due:
            with suppress(ScellisError):  # A crash or a limit is no verdict.
                standing = timings.add(size, self._race(closure, op, kernels, binding))
        times = standing.best if standing else {}
        limit = times.get(GENERATED, math.inf)
        return sorted((k for k in kernels if times.get(k, limit) < limit), key=times.__getitem__)

    def _race(self, closure: Closure, op: Entity, kernels: list[str], binding: Binding) -> Times:
        assert binding.dtype
        rivals = {pin: closure.nodes[pin].entity for pin in kernels} | {GENERATED: None}
        due = [kernel_obligation(op, kernel, binding.dtype) for kernel in rivals.values()]
        jobs = [self._job_at(closure, each, binding) for each in due]
        with self._lock, task(f"Timing the kernels of {op.pin}"):
            found = zip(rivals, self._examiner.race(jobs), strict=True)
        return {name: seconds for name, seconds in found if seconds is not None}

    def takes_nonfinite(
        self, closure: Closure, op_pin: str, kernel_pin: str | None, dtype: DType
    ) -> bool:
        """Whether a kernel that `covers` a call may be given infinities and NaN in it."""
        kernel = closure.nodes[kernel_pin].entity if kernel_pin else None
        obligation = kernel_obligation(closure.nodes[op_pin].entity, kernel, dtype)
        return (known := self._known.get(obligation)) is not None and known.nonfinite is True

    def _need_adapter(self, due: Sequence[Obligation]) -> None:
        if self._profile is None and (kernels := [each for each in due if each.kind == "kernel"]):
            message = f"{kernels[0]} can only be proven on a WebGPU adapter, and none is in use"
            raise ScellisError.of(
                "conformance", message, f"drop `--device reference`, or {ADAPTER_HINT}"
            )

    def _admit(
        self,
        closure: Closure,
        obligation: Obligation,
        binding: Binding,
        extent: Extent,
        deadline: float,
    ) -> str | None:
        base = self._base(closure, obligation, deadline)
        if not base.passed:
            return self._refuse(base, Extent(extent.variant, {}), base.reason)
        if base.holds(extent):
            return None
        for overreach in base.overreaches:
            if extent.holds(overreach.extent):
                return _past_envelope(obligation, overreach)
        is_new = not base.holds(replace(extent, sizes={}))
        job = replace(self._job_at(closure, obligation, binding), new_variant=is_new)
        wide = widened(job.op, job.source, extent, base.envelope) if job.source else None
        if wide and not any(wide.holds(each.extent) for each in base.overreaches):
            swept = self._extend(base, replace(job, ranges=wide.ranges), extent, wide, deadline)
            if swept.passed:
                return None
        # A kernel that is wrong elsewhere in the range may still be right for this call.
        if (proof := self._extend(base, job, extent, extent, deadline)).passed:
            return None
        reason = _past_envelope(obligation, Overreach(extent, proof.failures[0]))
        return self._refuse(proof, extent, reason)

    def _job_at(self, closure: Closure, obligation: Obligation, binding: Binding) -> KernelJob:
        inputs = {name: TensorType(view.dtype, view.shape) for name, view in binding.inputs.items()}
        job = job_for(closure, obligation, self._profile, self._seed)
        assert isinstance(job, KernelJob)
        return replace(job, call=(inputs, binding.attrs))

    def _extend(
        self, base: Receipt, job: KernelJob, call: Extent, wanted: Extent, deadline: float
    ) -> Receipt:
        """Prove the job's call, and add the verdict to the receipt."""
        obligation = base.obligation
        proof = self._examiner.examine(obligation, job, deadline)
        # Another process may have added to it meanwhile.
        base = self._stored(obligation) or self._known.get(obligation, base)
        if proof.passed:
            own = (each for each in proof.envelope if each.ranges == call.ranges)
            won = (replace(each, ranges=wanted.ranges) for each in own)
            verdicts = {base.nonfinite, proof.nonfinite} - {None}
            nonfinite = all(verdicts) if verdicts else None
            envelope, cases = widest((*base.envelope, *won)), base.cases + proof.cases
            self._kept(replace(base, envelope=envelope, cases=cases, nonfinite=nonfinite))
        elif proof.outcome == "failed":
            overreach = Overreach(wanted, proof.failures[0])
            self._kept(replace(base, overreaches=(*base.overreaches, overreach)))
        return proof

    def _refuse(self, proof: Receipt, extent: Extent, reason: str) -> str:
        if proof.outcome == "interrupted":
            self._paused[proof.obligation] = time.monotonic() + _PAUSE_SECONDS, extent, reason
        return reason

    def _base(self, closure: Closure, obligation: Obligation, deadline: float) -> Receipt:
        found = self._receipt_or_job(closure, obligation)
        if isinstance(found, Receipt):
            return found
        return self._kept(self._examiner.examine(obligation, found, deadline))

    def _receipt_or_job(
        self, closure: Closure, obligation: Obligation, *, force: bool = False
    ) -> Receipt | Job:
        if not force and (receipt := self._stored(obligation) or self._known.get(obligation)):
            return self._remembered(receipt)
        job = job_for(closure, obligation, self._profile, self._seed)
        if failure := _unsupported(job):
            return _skipped(obligation, self._profile, failure)
        return job

    @contextmanager
    def _examiners(self, count: int) -> Iterator[list[Examiner]]:
        """The lasting one, and others for this block."""
        with ExitStack() as stack:
            others = (closing(Examiner(self._step_seconds)) for _ in range(count - 1))
            yield [self._examiner, *map(stack.enter_context, others)]

    def _stored(self, obligation: Obligation) -> Receipt | None:
        device = self._profile if obligation.kind == "kernel" else None
        return self._receipts.get(obligation, device, runner_of(obligation))

    def _kept(self, receipt: Receipt) -> Receipt:
        if receipt.outcome != "interrupted":
            self._receipts.put(self._remembered(receipt))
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


def _past_envelope(obligation: Obligation, overreach: Overreach) -> str:
    return f"{obligation} is not proven at {overreach.extent}: {overreach.failure}"


def _skipped(obligation: Obligation, device: Profile | None, failure: Failure) -> Receipt:
    return Receipt(
        obligation=obligation,
        device=device,
        runner=runner_of(obligation),
        outcome="skipped",
        failures=(failure,),
    )
