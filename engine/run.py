"""A run, as the supervisor sees it: consent first, then the worker, within a budget."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from scellis.engine.backward import Backward
from scellis.engine.budgets import BUDGETS, budget_for
from scellis.engine.consent import Consent
from scellis.engine.kernels import admitted, lowest_tier, reason_for
from scellis.engine.results import Call, RunResult
from scellis.entities.binding import Binding, TensorType, bind
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.records import Mode
from scellis.entities.trust import Tier
from scellis.resolver.closure import Closure
from scellis.resolver.gradient_rules import gradient_holders, with_derived_ops
from scellis.runtime.devices import REFERENCE, Profile, choose, run_worker
from scellis.runtime.host import code_in, runnable
from scellis.runtime.process import time_limit

if TYPE_CHECKING:
    from scellis.proofs.prover import Prover

_CLOSURES_KEPT = 32
_PROOFS = ("objection", "gradient", "laws")  # Callbacks that have limits of their own.
_START = BUDGETS["community"]


@dataclass
class _Known:
    """A closure that the worker may remember, by a number that no other closure ever gets."""

    closure: Closure
    extended: Closure  # with the ops that gradients are made of
    number: int
    tiers: dict[str, Tier] = field(default_factory=dict)


class Engine:
    """Long-lived, and safe across threads: runs take turns. Workers start when they are needed.

    Passing the same Closure object again reuses the code, kernels and plans of earlier runs.
    """

    def __init__(self, device: str = "auto", *, receipts: Path) -> None:
        self._device, self._receipts = device, receipts
        self._worker = run_worker()
        self._lock = threading.RLock()
        self._profile: Profile | None = None
        self._note: str | None = None  # why the device isn't the one that was wished for
        self._chosen = self._prepared = False
        self._prover: Prover | None = None
        self._known: dict[int, _Known] = {}
        self._numbers = count()

    def start(self) -> None:
        """Let the worker load while the caller does other work. Optional."""
        with self._lock:
            if not self._worker.running:
                self._prepared = False
                self._worker.start()

    def close(self) -> None:
        """End the workers. A later run starts new ones."""
        self._worker.close()
        if self._prover:
            self._prover.close()

    def run(
        self,
        closure: Closure,
        pin: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        *,
        mode: str = "prod",
        consent: Consent | None = None,
        timeout: float | None = None,
        memory: int | None = None,
        backward: Backward | None = None,
    ) -> RunResult:
        """`timeout` and `memory` replace the tier's budget; `timeout` counts proofs too.

        With `backward`, the outputs are gradients, by the name of their input.
        """
        _check_options(mode, timeout)
        node = closure.nodes[pin]
        record = runnable(node.entity.record)
        if node.effects:
            consent = (consent or Consent()).settle(closure, pin)
        self.start()
        from scellis.engine.inputs import converted  # NumPy loads here while the worker starts.
        from scellis.runtime.values import typed_attrs

        given, attrs = converted(record, inputs), typed_attrs(record, attrs or {})
        backward = backward and backward.checked(record, given)
        with self._lock:
            self._prepare()
            known = self._know(closure)
            if pin not in known.tiers:
                known.tiers[pin] = lowest_tier(closure, pin)
            budget = budget_for(known.tiers[pin], given.values())
            with time_limit(timeout):
                outputs, calls, notes = self._worker.call(
                    "run",
                    (known.number, self._profile, pin, given, attrs, mode, backward),
                    seconds=timeout or budget.seconds,
                    memory=memory or budget.memory,
                    callbacks=self._callbacks(known.extended, pin, consent),
                    untimed=_PROOFS,
                )
        if self._note:
            notes.append(self._note)
        device = self._profile.name if self._profile else REFERENCE
        ports = record.inputs if backward else record.outputs
        outputs = {port.name: outputs[port.name] for port in ports if port.name in outputs}
        served = [
            Call(ref, kernel, tier, reason_for(known.extended, ref, kernel))
            for ref, kernel, tier in calls
        ]
        return RunResult(outputs, device, served, notes)

    def _prepare(self) -> None:
        self.start()
        if not self._chosen:
            (self._profile, self._note), self._chosen = choose(self._device, self._worker), True
        if not self._prepared:
            self._worker.call(
                "prepare", self._profile, seconds=_START.seconds, memory=_START.memory
            )
            self._prepared = True

    def _know(self, closure: Closure) -> _Known:
        known = self._known.pop(id(closure), None) or _Known(
            closure, with_derived_ops(closure), next(self._numbers)
        )
        self._known[id(closure)] = known
        if len(self._known) > _CLOSURES_KEPT:
            del self._known[next(iter(self._known))]
        return known

    def _callbacks(self, closure: Closure, root: str, consent: Consent | None) -> dict[str, Any]:
        def code(pin: str) -> Any:
            entity, tier, source = code_in(closure, pin)
            return entity.document, entity.digest, tier, source

        def bound(op: str, types: Any, values: Any, attrs: Any) -> tuple[str, Binding]:
            tensors = {
                name: TensorType(dtype, tuple(shape)) for name, (dtype, shape) in types.items()
            }
            return op, bind(closure.nodes[op].entity.as_op, tensors | values, attrs)

        def offered(call: Any) -> Any:
            op, binding = bound(*call)
            return admitted(closure, op, binding, self._profile.features if self._profile else ())

        def objection(request: Any) -> str | None:
            kernel, call = request
            op, binding = bound(*call)
            return self._proofs().covers(closure, op, kernel, binding)

        def unproven(kind: str, pin: str) -> list[Problem]:
            from scellis.proofs.obligations import obligations
            from scellis.proofs.receipts import problems_of

            due = [each for each in obligations(closure, [pin]) if each.kind == kind]
            return problems_of(self._proofs().discharge(closure, due))

        def gradient(op: str) -> tuple[str, list[str]]:
            failed: list[tuple[str, Problem]] = []
            for holder in gradient_holders(closure, op):
                if not (found := unproven("gradient", holder)):
                    ending = f"didn't serve, and {holder} did"
                    return holder, [f"{pin} {ending}: {why.message}" for pin, why in failed]
                failed += [(holder, each) for each in found]
            raise ScellisError(*(problem for _, problem in failed))

        def effect(request: Any) -> Any:
            from scellis.engine.effects import checked_chain, perform

            kind, pins, arguments = request
            chain = checked_chain(closure, root, pins, kind)
            return perform(kind, arguments, chain, consent or Consent(), self._worker.seconds_left)

        return {
            "code": code,
            "candidates": offered,
            "objection": objection,
            "nonfinite": lambda call: self._proofs().takes_nonfinite(closure, *call),
            "gradient": gradient,
            "laws": lambda reducer: refuse_if_any(unproven("laws", reducer)),
            "effect": effect,
        }

    def _proofs(self) -> "Prover":
        if self._prover is None:
            from scellis.proofs.prover import Prover
            from scellis.proofs.receipts import Receipts

            self._prover = Prover(self._profile, Receipts(self._receipts))
        return self._prover


def _check_options(mode: str, timeout: float | None) -> None:
    if mode not in get_args(Mode):
        hint = f"choose one of: {', '.join(get_args(Mode))}"
        raise ScellisError.of("input", f"there is no mode {mode!r}", hint)
    if timeout is not None and not 0 < timeout < math.inf:
        raise ScellisError.of("input", f"a timeout is a number of seconds above 0, not {timeout}")
