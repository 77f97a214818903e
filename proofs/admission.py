"""Whether a kernel may run a call: it is proven on first use, and again outside its envelope."""

import math
import time

from msgspec.structs import replace

from scellis.entities.calls.binding import Binding
from scellis.entities.kernels.recipes import admits, recipe_of
from scellis.entities.kernels.skips import skipped_sizes, skips_of
from scellis.entities.progress import task
from scellis.proofs.cases.attr_ranges import widened
from scellis.proofs.cases.extents import extent_of
from scellis.proofs.envelope import Extent
from scellis.proofs.obligations import kernel_obligation
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Obligation, Overreach, Receipt
from scellis.resolver.closure import Closure
from scellis.runtime.host import Admission

# A hang is no verdict, but a body that calls the op in a loop must not wait for it each time.
_PAUSE_SECONDS = 60
_LARGE_CALL = 1 << 23  # elements; its proof takes longer than a new worker's start


class Admitter:
    """Threads may share one."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self._paused: dict[Obligation, tuple[float, Extent, str]] = {}

    def admit(
        self, closure: Closure, op_pin: str, kernel_pin: str | None, binding: Binding
    ) -> Admission:
        """No pin stands for the generated kernel."""
        if (profile := self.prover.profile) is None:
            return Admission("no WebGPU adapter is in use")
        op = closure.nodes[op_pin].entity
        kernel = closure.nodes[kernel_pin].entity if kernel_pin else None
        assert binding.dtype
        obligation = kernel_obligation(op, kernel, binding.dtype)
        recipe = recipe_of(op, kernel, binding.dtype) if kernel else None
        if recipe and not admits(recipe.when, binding, profile.features):
            return Admission("its `when` doesn't admit this call")
        if (skip := skipped_sizes(skips_of(op, kernel, binding.dtype), binding)) is not None:
            return Admission(f"it skips this call: {skip}")
        extent, receipt = extent_of(op.as_op, binding, recipe), self.prover.known(obligation)
        if not (receipt and receipt.holds(extent)):
            with self.prover.lock, task(f"Proving {op_pin}"):
                if refusal := self._unless_paused(closure, obligation, binding, extent):
                    return Admission(refusal)
                receipt = self.prover.known(obligation) or self.prover.base(closure, obligation)
        return Admission(None, bool(receipt.nonfinite), receipt.overflows)

    def _unless_paused(
        self, closure: Closure, obligation: Obligation, binding: Binding, extent: Extent
    ) -> str | None:
        until, hung_at, reason = self._paused.get(obligation, (0.0, extent, ""))
        if time.monotonic() < until and extent.holds(hung_at):
            return reason
        refusal = self._refusal(closure, obligation, binding, extent)
        if sum(math.prod(view.shape) for view in binding.inputs.values()) >= _LARGE_CALL:
            self.prover.close()  # Its worker would keep that proof's memory while the call runs.
        return refusal

    def _refusal(
        self, closure: Closure, obligation: Obligation, binding: Binding, extent: Extent
    ) -> str | None:
        base = self.prover.base(closure, obligation)
        if not base.passed:
            return self._refuse(base, Extent(extent.variant, {}), base.reason)
        if base.holds(extent):
            return None
        for overreach in base.overreaches:
            if extent.holds(overreach.extent):
                return _past_envelope(obligation, overreach)
        is_new = not base.holds(replace(extent, sizes={}))
        job = replace(self.prover.job_at(closure, obligation, binding), new_variant=is_new)
        wide = widened(job.op, job.source, extent, base.envelope) if job.source else None
        if wide and not any(wide.holds(each.extent) for each in base.overreaches):
            swept = self.prover.extend(base, replace(job, ranges=wide.ranges), extent, wide)
            if swept.passed:
                return None
        # A kernel that is wrong elsewhere in the range may still be right for this call.
        if (proof := self.prover.extend(base, job, extent, extent)).passed:
            return None
        reason = _past_envelope(obligation, Overreach(extent, proof.failures[0]))
        return self._refuse(proof, extent, reason)

    def _refuse(self, proof: Receipt, extent: Extent, reason: str) -> str:
        if proof.outcome == "interrupted":
            self._paused[proof.obligation] = time.monotonic() + _PAUSE_SECONDS, extent, reason
        return reason


def _past_envelope(obligation: Obligation, overreach: Overreach) -> str:
    return f"{obligation} is not proven at {overreach.extent}: {overreach.failure}"
