"""The registry's own run of the proofs, which earns `verified`.

The queue follows from the log: the Packs with an op, kernel or reducer that has no tier event, less
those whose proofs are over. In each process one thread takes the oldest that no other has claimed.
"""

import logging
import math
import threading
import time
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from scellis.entities.entity import is_scripted
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Kernel, Op, Reducer
from scellis.packs.pack import Pack
from scellis.proofs.obligations import earned, obligations
from scellis.proofs.receipts import Receipt, Receipts
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.refusals import BusyError
from scellis.registry.ledger.view import View
from scellis.registry.protocol.describe import nodes_of
from scellis.registry.protocol.events import Event, TierGranted
from scellis.registry.protocol.wire import REVIEW_SECONDS, Review
from scellis.registry.server.claims import Claim, Claims
from scellis.resolver.closure import Closure
from scellis.runtime.devices import ADAPTER_HINT, Profile, list_profiles

if TYPE_CHECKING:
    from scellis.proofs.prover import Prover

BACKLOG = 1000
LOOK_SECONDS = 1.0  # between looks for work that came through another process

_AT_A_LOOK = 64
_WAITING = "the registry has not finished its proofs yet"
_NO_ADAPTER = f"the registry has no WebGPU adapter to prove on; its operator can {ADAPTER_HINT}"
_MIRROR = "a mirror runs no proofs"
_SCRIPTED = (
    "{} has a JavaScript reference, so it and its kernels stop at `community`; "
    "a reference in the grammar (.ref) can earn `verified`"
)

_logger = logging.getLogger(__name__)


class Reviews:
    def __init__(self, log: Log, receipts: Receipts) -> None:
        self._log, self._receipts = log, receipts
        self._wake = threading.Event()
        self._device: tuple[Profile, Prover] | None = None
        self._adapterless = self._closed = False
        self._requested = self._other_proving = -math.inf  # when each was last so
        self._thread = threading.Thread(target=self._work, name="reviews", daemon=True)
        if not log.read_only:
            self._thread.start()

    def check_room(self, pack: Pack) -> None:
        provable = any(
            isinstance(each.record, Op | Kernel | Reducer) for each in pack.entities.values()
        )
        if not provable or (self._adapterless and not _recent(self._other_proving)):
            return
        if len(self._log.view().unproven_packs(BACKLOG)) >= BACKLOG:
            message = f"at most {BACKLOG:,} Packs can wait for the registry's proofs"
            raise BusyError.of("limit", message, "publish again later")

    def request(self, pack: str) -> None:
        """A Pack that is published again gets another try at what it has not proven."""
        if due := _due(view := self._log.view(), pack):
            if (claims := self._claims(view, pack)).last.over:
                claims.add(Claim())
            view.mark_unproven(pack, due)
            self._requested = time.monotonic()
            self._wake.set()

    def status(self, pack: str) -> Review:
        """The same from every process, whichever of them runs the proofs."""
        claim = self._claims(view := self._log.view(), pack).last
        if claim.notes is not None:
            due = _due(self._log.view(), pack)  # A later view, since the grant came before.
            return Review(pack, False, {pin: claim.notes[pin] for pin in due if pin in claim.notes})
        due = _due(view, pack)
        if self._log.read_only or not due:
            return Review(pack, False, dict.fromkeys(due, _MIRROR))
        if not claim.held:
            self._adopt(view, pack, due)
            if self._adapterless and not _recent(max(self._requested, self._other_proving)):
                return Review(pack, False, dict.fromkeys(due, _NO_ADAPTER))
        return Review(pack, True, dict.fromkeys(due, _WAITING))

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        deadline = time.monotonic() + 2  # for the thread to hand back its claim
        while self._thread.is_alive() and time.monotonic() < deadline:
            if self._device:
                self._device[1].close()
            self._thread.join(0.05)
        if self._device:
            self._device[1].close()

    def _claims(self, view: View, pack: str) -> Claims:
        if not (digest := view.pack_digest(pack)):
            raise ScellisError.of("unresolved", f"this registry has no Pack {pack!r:.200}")
        return Claims(self._log.storage, digest)

    def _adopt(self, view: View, pack: str, due: list[str]) -> None:
        """A second try may have been asked of another process, which has died since."""
        if not view.is_unproven(pack):
            view.mark_unproven(pack, due)

    def _work(self) -> None:
        while not self._closed:
            self._wake.clear()
            try:
                progressed = self._look()
            except Exception as error:  # The storage may be back at the next look.
                progressed = False
                if not self._closed and not isinstance(error, ScellisError | OSError):
                    _logger.exception("the queue of proofs failed")
            if not progressed and not self._closed:
                self._wake.wait(LOOK_SECONDS)

    def _look(self) -> bool:
        """Whether a Pack has left the queue."""
        for _, pack in (view := self._log.view()).unproven_packs(_AT_A_LOOK):
            claims = self._claims(view, pack)
            if claims.last.over:
                view.mark_unproven(pack, [])
                return True
            if claims.last.held:
                self._other_proving = time.monotonic()
            elif not (device := self._open_device()):
                return False
            elif claims.take():
                self._review(pack, claims, *device)
                return True
        return False

    def _open_device(self) -> "tuple[Profile, Prover] | None":
        if not (self._device or self._adapterless):
            from scellis.proofs.prover import Prover

            if profiles := list_profiles():
                self._device = profiles[0], Prover(profiles[0], self._receipts)
            self._adapterless = not profiles
        return self._device

    def _review(self, pack: str, claims: Claims, profile: Profile, prover: "Prover") -> None:
        due = _due(view := self._log.view(), pack)
        with claims.renewing():
            try:
                notes = self._prove(view, pack, profile, prover)
            except OSError:
                raise  # No verdict on the Pack: the claim runs out, and it is tried again.
            except Exception as error:  # One Pack must not end the reviews of all others.
                if not self._closed and not isinstance(error, ScellisError):
                    _logger.exception("the review of %s failed", pack)
                notes = dict.fromkeys(due, f"the registry's proofs broke off: {error}")
        claims.add(Claim() if self._closed else Claim(notes=notes))

    def _prove(self, view: View, pack: str, profile: Profile, prover: "Prover") -> dict[str, str]:
        due = _due(view, pack)
        # A listed kernel is proven through its op, which may have a tier already.
        closure = Closure(nodes_of(view.releases(_provable(view, pack))), view.read)
        pins = [*due, *filter(None, (closure.nodes[pin].entity.backward for pin in due))]
        capped = _capped(closure, pins)
        pins = [pin for pin in pins if pin not in capped]
        receipts = prover.prove(closure, pins, seconds=REVIEW_SECONDS)
        proven = {pin: closure.nodes[pin].entity.digest for pin in earned(closure, pins, receipts)}
        self._log.append(lambda now: _grant(proven, profile, now))
        return _reasons(due, receipts) | capped


def _capped(closure: Closure, pins: list[str]) -> dict[str, str]:
    """What is proven against a JavaScript reference, each with why that earns no tier."""
    held = [(pin, pin) for pin in pins]
    held += [(each.subject, each.op) for each in obligations(closure, pins) if each.subject]
    return {
        pin: _SCRIPTED.format(op)
        for pin, op in held
        if is_scripted(closure.nodes[op].entity.record)
    }


def _recent(moment: float) -> bool:
    """Whether a process that has an adapter may not have had its look since."""
    return time.monotonic() - moment < 3 * LOOK_SECONDS


def _due(view: View, pack: str) -> list[str]:
    """The Pack's ops, kernels and reducers that have no tier event."""
    return _ungranted(view, _provable(view, pack))


def _provable(view: View, pack: str) -> list[str]:
    manifest = view.manifest(pack)
    return view.provable(manifest.entities) if manifest else []


def _ungranted(view: View, pins: Collection[str]) -> list[str]:
    return sorted(set(pins).difference(pin for pin, _, _ in view.grants(pins)))


def _grant(proven: dict[str, str], profile: Profile, view: View) -> list[Event]:
    entities = {pin: proven[pin] for pin in _ungranted(view, proven)}
    basis = f"the registry's proofs on {profile.backend}, {profile.adapter}, {profile.driver}"
    return [TierGranted(int(time.time()), "verified", entities, basis)] if entities else []


def _reasons(due: list[str], receipts: Iterable[Receipt]) -> dict[str, str]:
    reasons: dict[str, list[str]] = {pin: [] for pin in due}
    for receipt in receipts:
        for pin in (receipt.obligation.op, receipt.obligation.subject):
            if pin in reasons and not receipt.passed:
                reasons[pin].append(receipt.reason)
    return {pin: "in the registry, " + "; ".join(each) for pin, each in reasons.items() if each}
