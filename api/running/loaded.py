"""An entity that is resolved, verified and ready to be called."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from scellis.engine.backward import Backward
from scellis.engine.consent import Consent
from scellis.engine.resident import DeviceTensor
from scellis.engine.results import RunResult
from scellis.engine.run import Keep
from scellis.entities.errors import Problem, ScellisError
from scellis.entities.schema.records import Mode, Runnable
from scellis.entities.terminal import printable
from scellis.project.approvals import consent_of, is_unapproved
from scellis.project.session import Session
from scellis.project.targets import Target, target_of
from scellis.resolver.policy import yank_notes
from scellis.running.selection import Engines
from scellis.runtime.host import runnable


@dataclass(frozen=True, repr=False)
class Loaded:
    """It keeps the pins and files that it was loaded with."""

    _engines: Engines
    _target: Target
    _consent: Consent
    _mode: Mode
    _timeout: float | None
    _unapproved: bool  # whether there is a `[policy.allow]` that doesn't count yet
    _keep: Keep = False

    @property
    def pin(self) -> str:
        return self._target.pin

    @property
    def has_effects(self) -> bool:
        return bool(self._target.closure.nodes[self.pin].effects)

    def __repr__(self) -> str:
        return f"<scellis {self.pin}>"

    def __deepcopy__(self, _memo: object) -> "Loaded":
        return self  # A copy of a model that holds it shares its worker.

    @property
    def record(self) -> Runnable:
        return runnable(self._target.closure.nodes[self.pin].entity.record)

    def __call__(
        self, /, *inputs: Any, attrs: Mapping[str, Any] | None = None, **named: Any
    ) -> Any:
        """Take inputs in order or by name, and return the output, or a dict of several."""
        outputs = self.outputs_of(self.by_name(inputs, named), attrs)
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def on_device(self, *names: str) -> "Loaded":
        """The same entity, whose tensor results stay on the device: those named, or all."""
        return dataclasses.replace(self, _keep=names or True)

    def to_device(self, array: Any) -> DeviceTensor:
        """A copy of an array that stays on the device, for any entity of the workspace."""
        return self._engines.current().hold(array)

    def grad(
        self, /, *inputs: Any, attrs: Mapping[str, Any] | None = None, **named: Any
    ) -> dict[str, Any]:
        """The gradient of the outputs' sum by each float input, under that input's name."""
        return self.outputs_of(self.by_name(inputs, named), attrs, Backward())

    def vjp(
        self,
        inputs: Mapping[str, Any],
        grad_out: Any = None,
        *,
        attrs: Mapping[str, Any] | None = None,
        wrt: Sequence[str] | None = None,
    ) -> dict[str, Any]:
        """As `grad`, with the outputs weighted by `grad_out`, and only by the inputs in `wrt`."""
        if not isinstance(inputs, Mapping):
            raise ScellisError.of("input", "`vjp` takes a dict of the inputs, then `grad_out`")
        return self.outputs_of(inputs, attrs, Backward(grad_out, wrt))

    def execute(
        self,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        backward: Backward | None = None,
        keep: Keep = False,
    ) -> RunResult:
        """Run, and tell too on which device, with which kernels and at which tiers."""
        if not isinstance(attrs, Mapping):
            raise ScellisError.of("input", "`attrs` must be a dict", "pass the inputs by name")
        try:
            result = self._engines.current().run(
                self._target.closure,
                self.pin,
                inputs,
                attrs,
                mode=self._mode,
                consent=self._consent,
                timeout=self._timeout,
                backward=backward,
                keep=keep or self._keep,
            )
        except ScellisError as error:
            raise ScellisError(*map(self._explained, error.problems)) from None
        result.notes.extend(yank_notes(self._target.yanked))
        return result

    def by_name(self, inputs: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        in_order = dict(zip((port.name for port in self.record.inputs), inputs, strict=False))
        if len(in_order) < len(inputs) or in_order.keys() & named.keys():
            names = ", ".join(port.name for port in self.record.inputs)
            raise ScellisError.of("input", f"{self.pin} takes each of ({names}) once")
        return in_order | named

    def outputs_of(
        self,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None,
        backward: Backward | None = None,
    ) -> dict[str, Any]:
        """Run, and turn the notes into warnings."""
        result = self.execute(inputs, {} if attrs is None else attrs, backward)
        for note in result.notes:
            warnings.warn(printable(note), stacklevel=3)
        return result.outputs

    def _explained(self, problem: Problem) -> Problem:
        if problem.code == "consent" and self._unapproved:
            hint = f"{problem.hint}; [policy.allow] counts only after `scellis approve`"
            problem = replace(problem, hint=hint)
        return replace(problem, file=self._target.paths.get(problem.file or "", problem.file))


def load(session: Session, ref: str, engines: Engines, mode: Mode) -> Loaded:
    target, consent = target_of(session, ref), consent_of(session)
    return Loaded(engines, target, consent, mode, session.options.timeout, is_unapproved(session))
