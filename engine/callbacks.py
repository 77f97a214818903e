"""What a worker may ask of its supervisor during a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from scellis.engine.consent import Consent
from scellis.engine.tuned import candidates
from scellis.entities.calls.binding import Binding, TensorType, bind
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.resolver.closure import Closure
from scellis.resolver.gradient_rules import gradient_holders
from scellis.runtime.devices import Profile
from scellis.runtime.host import Admission, code_in
from scellis.runtime.workers.process import Worker

if TYPE_CHECKING:
    from scellis.proofs.admission import Admitter

# Proofs, and the timing of kernels, have limits of their own.
UNTIMED = ("candidates", "admit", "gradient", "laws")


def callbacks(
    closure: Closure,
    root: str,
    consent: Consent | None,
    profile: Profile | None,
    worker: Worker,
    admitter: Callable[[], "Admitter"],
) -> dict[str, Any]:
    def code(pin: str) -> Any:
        entity, tier, source = code_in(closure, pin)
        return entity.document, entity.digest, tier, source

    def bound(op: str, types: Any, values: Any, attrs: Any) -> tuple[str, Binding]:
        tensors = {name: TensorType(dtype, tuple(shape)) for name, (dtype, shape) in types.items()}
        return op, bind(closure.nodes[op].entity.as_op, tensors | values, attrs)

    def offered(call: Any) -> Any:
        op, binding = bound(*call)
        return candidates(closure, op, binding, profile.features if profile else (), admitter)

    def admit(request: Any) -> Admission:
        kernel, call = request
        op, binding = bound(*call)
        return admitter().admit(closure, op, kernel, binding)

    def unproven(kind: str, pin: str) -> list[Problem]:
        from scellis.proofs.obligations import obligations
        from scellis.proofs.receipts import problems_of

        due = [each for each in obligations(closure, [pin]) if each.kind == kind]
        return problems_of(admitter().prover.discharge(closure, due))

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
        return perform(kind, arguments, chain, consent or Consent(), worker.seconds_left)

    return {
        "code": code,
        "candidates": offered,
        "admit": admit,
        "gradient": gradient,
        "laws": lambda reducer: refuse_if_any(unproven("laws", reducer)),
        "effect": effect,
    }
