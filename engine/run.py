"""A run, as the supervisor sees it: consent first, then the worker, within a budget."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from scellis.engine.backward import Backward
from scellis.engine.budgets import Budget, budget_for
from scellis.engine.callbacks import UNTIMED, callbacks
from scellis.engine.consent import Consent
from scellis.engine.kernels import lowest_tier, reason_for
from scellis.engine.resident import DeviceTensor
from scellis.engine.results import Call, RunResult
from scellis.engine.station import Station
from scellis.engine.stored import DATA_CALLBACKS, StoredFiles
from scellis.engine.tuned import with_tuned
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Mode, Runnable
from scellis.entities.trust import Tier
from scellis.resolver.closure import Closure
from scellis.resolver.gradient_rules import with_derived_ops
from scellis.runtime.host import runnable
from scellis.runtime.workers.forks import no_fork
from scellis.runtime.workers.process import time_limit

if TYPE_CHECKING:
    from scellis.proofs.admission import Admitter

Keep = bool | Collection[str]

_CLOSURES_KEPT = 32


@dataclass
class _Known:
    """A closure that the worker may remember, by a number that no other closure ever gets."""

    closure: Closure
    extended: Closure  # with core's tuned kernels, and the ops that gradients are made of
    number: int
    tiers: dict[str, Tier] = field(default_factory=dict)
    reasons: dict[tuple[str, str | None], str | None] = field(default_factory=dict)

    def call(self, ref: str, kernel: str | None, tier: Tier, why: str | None) -> Call:
        if why is None and (ref, kernel) not in self.reasons:
            self.reasons[ref, kernel] = reason_for(self.extended, ref, kernel)
        return Call(ref, kernel, tier, why or self.reasons[ref, kernel])


class _OnDemand(dict[str, Any]):
    """Callbacks that are made when the first is asked for, as none is in a warm run."""

    def __init__(self, make: Callable[[], dict[str, Any]]) -> None:
        self._make = make

    def __missing__(self, name: str) -> Any:
        self.update(made := self._make())
        return made[name]


class _Job(NamedTuple):
    pin: str
    inputs: dict[str, Any]
    attrs: dict[str, Any]
    mode: str
    backward: Backward | None
    keep: list[str]
    consent: Consent | None
    timeout: float | None
    memory: int | None


class Engine(Station):
    """Long-lived. Workers start when they are needed.

    Passing the same Closure object again reuses the code, kernels and plans of earlier runs.
    """

    def __init__(self, device: str = "auto", *, receipts: Path) -> None:
        super().__init__(device)
        self._receipts = receipts
        self._admitter: Admitter | None = None
        self._known: dict[tuple[int, str], _Known] = {}
        self._numbers = count()
        self._stored = StoredFiles()

    def after_fork(self) -> None:
        super().after_fork()
        self._admitter = None

    def close(self) -> None:
        """End the workers. A later run starts new ones."""
        self._worker.close()
        if self._admitter:
            self._admitter.prover.close()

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
        keep: Keep = False,
    ) -> RunResult:
        """`timeout` and `memory` replace the tier's budget; `timeout` counts proofs too.

        With `backward`, the outputs are gradients, by the name of their input. The tensors that
        `keep` names, or all of them, stay on the device.
        """
        _check_options(mode, timeout)
        node = closure.nodes[pin]
        record = runnable(node.entity.record)
        if node.effects:
            consent = (consent or Consent()).settle(closure, pin)
        if not self._chosen:
            self.start()
        with no_fork:  # NumPy loads here while the worker starts.
            from scellis.engine.inputs import converted
            from scellis.runtime.values import typed_attrs

        given, attrs = self._at_hand(converted(record, inputs)), typed_attrs(record, attrs or {})
        backward = backward and backward.checked(record, given)
        names = _result_names(record, backward)
        kept = _kept_names(keep, names, pin)
        job = _Job(pin, given, attrs, mode, backward, kept, consent, timeout, memory)
        outputs, calls, notes = self._with_worker(
            lambda: self._perform(self._know(closure, mode), job)
        )
        ordered = {name: outputs[name] for name in names if name in outputs}
        notes += [self._note] if self._note else []
        return RunResult(ordered, self._device_name, calls, notes)

    def _perform(self, known: _Known, job: _Job) -> tuple[dict[str, Any], list[Call], list[str]]:
        ledger, closure, given = self._ledger, known.extended, job.inputs
        held = {k: ledger.key_of(v) for k, v in given.items() if isinstance(v, DeviceTensor)}
        budget = self._budget(known, job)
        call = job.pin, given | dict.fromkeys(held), job.attrs, job.mode, job.backward
        residence = ledger.take_dropped(), held, job.keep, (key := ledger.new_key())
        with time_limit(job.timeout):
            outputs, types, calls, notes = self._worker.call(
                "run",
                (known.number, self._setting, *call, residence),
                seconds=job.timeout or budget.seconds,
                memory=(job.memory or budget.memory) + ledger.nbytes,
                callbacks=_OnDemand(lambda: self._callbacks(closure, job.pin, job.consent)),
                untimed=UNTIMED + DATA_CALLBACKS,
            )
        outputs |= {name: self._handle(f"{key}.{name}", *each) for name, each in types.items()}
        return outputs, [known.call(*each) for each in calls], notes

    def _budget(self, known: _Known, job: _Job) -> Budget:
        if job.pin not in known.tiers:
            known.tiers[job.pin] = lowest_tier(known.closure, job.pin)
        budget = budget_for(known.tiers[job.pin], job.inputs.values())
        return self._stored.allow(budget, known.closure, [job.pin])

    def _know(self, closure: Closure, mode: str) -> _Known:
        if (known := self._known.pop((id(closure), mode), None)) is None:
            with no_fork:  # It imports what gradients need.
                extended = with_derived_ops(with_tuned(closure, mode))
            known = _Known(closure, extended, next(self._numbers))
        self._known[id(closure), mode] = known
        if len(self._known) > _CLOSURES_KEPT:
            del self._known[next(iter(self._known))]
        return known

    def _callbacks(self, closure: Closure, root: str, consent: Consent | None) -> dict[str, Any]:
        general = callbacks(closure, root, consent, self._profile, self._worker, self._proofs)
        return general | self._stored.callbacks(closure)

    def _proofs(self) -> "Admitter":
        if self._admitter is None:
            with no_fork:
                from scellis.proofs.admission import Admitter
                from scellis.proofs.prover import Prover
                from scellis.proofs.receipts import Receipts

            self._admitter = Admitter(Prover(self._profile, Receipts(self._receipts)))
        return self._admitter


def _result_names(record: Runnable, backward: Backward | None) -> list[str]:
    """What a run may give, in order."""
    outputs = [port.name for port in record.outputs]
    if backward is None:
        return outputs
    with no_fork:
        from scellis.runtime.gradients import value_key

    inputs = dict.fromkeys([*(port.name for port in record.inputs), *(backward.wrt or ())])
    return [*inputs, *map(value_key, outputs)]


def _kept_names(keep: Keep, names: list[str], pin: str) -> list[str]:
    if isinstance(keep, bool):
        return names if keep else []
    for name in (kept := [keep] if isinstance(keep, str) else list(keep)):
        if name not in names:
            hint = f"choose from: {', '.join(names)}"
            raise ScellisError.of("input", f"{pin} gives no {name!r:.70} to keep", hint)
    return kept


def _check_options(mode: str, timeout: float | None) -> None:
    if mode not in get_args(Mode):
        hint = f"choose one of: {', '.join(get_args(Mode))}"
        raise ScellisError.of("input", f"there is no mode {mode!r}", hint)
    if timeout is not None and not 0 < timeout < math.inf:
        raise ScellisError.of("input", f"a timeout is a number of seconds above 0, not {timeout}")
