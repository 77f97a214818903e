"""The kernels that could serve an op in this workspace, and the one that wins for each dtype."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from scellis.engine.kernels import Offer, Source, offers
from scellis.engine.tuned import with_tuned
from scellis.entities.entity import Entity
from scellis.entities.kernels.recipes import missing_features
from scellis.entities.schema.kernel_fields import When
from scellis.entities.schema.signature import DType
from scellis.project.session import Session
from scellis.proofs.cases.settings import kernel_dtypes
from scellis.proofs.examiner import runner_of
from scellis.proofs.obligations import kernel_obligation
from scellis.proofs.receipts import Receipts
from scellis.proofs.timings import Times, Timings
from scellis.resolver.closure import Closure
from scellis.runtime.devices import Profile, choose_device


class Ranked(Struct, frozen=True):
    kernel: str  # an id, or "generated"
    source: Source
    why: str
    when: When | None
    proofs: dict[DType, str]  # on the device: "passed", "failed", "untried", "unsupported"
    wins: list[DType]  # where no kernel before it is for that dtype and may still pass


def ranking(session: Session, closure: Closure, pin: str) -> list[Ranked]:
    closure = with_tuned(closure)
    op, offered = closure.nodes[pin].entity, offers(closure, pin)
    # Finding the device takes a worker, and changes nothing where there is no choice.
    has_choice = any(offer.node for offer in offered)
    profile = choose_device(session.options.device) if has_choice else None
    state = _states(Receipts(session.options.receipts), profile, op)
    timed = Timings(session.options.receipts, op, profile).by_class() if profile else {}
    unserved, ranked = list(kernel_dtypes(op.as_op)), []
    for offer in offered:
        dtypes = list(filter(offer.is_for, kernel_dtypes(op.as_op)))
        proofs = {dtype: state(offer, dtype) for dtype in dtypes} if profile else {}
        wins = [each for each in dtypes if each in unserved and proofs.get(each) != "failed"]
        if profile and missing_features(offer.when, profile.features):
            proofs, wins = dict.fromkeys(dtypes, "unsupported"), []
        why = offer.reason
        if offer.node and offer.source == "tuned":
            won, raced = _record(offer.node.entity.pin, (each.best for each in timed.values()))
            why, wins = f"{why}: {won} of the {raced} size classes so far", wins if won else []
        elif not (offer.when and offer.when.where):  # Else it leaves some calls to the next.
            unserved = [dtype for dtype in unserved if dtype not in wins]
        ranked.append(Ranked(offer.name, offer.source, why, offer.when, proofs, wins))
    return ranked


def _record(kernel: str, races: Iterable[Times]) -> tuple[int, int]:
    """How many races it won, and in how many it ran."""
    winners = [min(times, key=times.__getitem__) for times in races if kernel in times]
    return winners.count(kernel), len(winners)


def _states(
    receipts: Receipts, profile: Profile | None, op: Entity
) -> Callable[[Offer, DType], str]:
    def state(offer: Offer, dtype: DType) -> str:
        due = kernel_obligation(op, offer.node.entity if offer.node else None, dtype)
        receipt = receipts.get(due, profile, runner_of(due))
        return receipt.outcome if receipt else "untried"

    return state
