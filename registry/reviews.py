"""The registry's own run of the proofs, which alone earns `verified`.

One thread works through the Packs that wait. The queue is not stored: the log shows which ops and
kernels have no tier event, so a restart finds them again, and tries once more those that failed.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from scellis.entities.errors import ScellisError
from scellis.entities.records import Kernel, Op
from scellis.packs.pack import Pack
from scellis.proofs.obligations import earned
from scellis.proofs.receipts import Receipt, Receipts
from scellis.registry.describe import nodes_of
from scellis.registry.events import Event, TierGranted
from scellis.registry.log import Log
from scellis.registry.refusals import BusyError
from scellis.registry.view import View
from scellis.registry.wire import REVIEW_SECONDS, Review
from scellis.resolver.closure import Closure
from scellis.runtime.devices import ADAPTER_HINT, Profile, list_profiles

if TYPE_CHECKING:
    from scellis.proofs.prover import Prover

BACKLOG = 1000

_WAITING = "the registry has not finished its proofs yet"
_NO_ADAPTER = f"the registry has no WebGPU adapter to prove on; its operator can {ADAPTER_HINT}"


class Reviews:
    def __init__(self, log: Log, receipts: Receipts) -> None:
        self._log, self._receipts = log, receipts
        self._changed = threading.Condition()
        self._new: deque[str] = deque()
        self._resumed = deque(log.view().unreviewed_packs())  # These wait for the new ones.
        self._pending = set(self._resumed)
        self._notes: dict[str, str] = {}
        self._device: tuple[Profile, Prover] | None = None
        self._closed = False
        threading.Thread(target=self._work, name="reviews", daemon=True).start()

    def check_room(self, pack: Pack) -> None:
        provable = any(isinstance(each.record, Op | Kernel) for each in pack.entities.values())
        if provable and len(self._new) >= BACKLOG:
            message = f"at most {BACKLOG:,} Packs can wait for the registry's proofs"
            raise BusyError.of("limit", message, "publish again later")

    def request(self, pack: str) -> None:
        if _due(self._log.view(), pack):
            with self._changed:
                if pack not in self._pending:
                    self._pending.add(pack)
                    self._new.append(pack)
                    self._changed.notify()

    def pending(self, pack: str) -> bool:
        return pack in self._pending and not self._closed

    def status(self, pack: str) -> Review:
        pending = pack in self._pending  # first, so that a finished review's grants are in view
        if not (view := self._log.view()).pack_digest(pack):
            raise ScellisError.of("unresolved", f"this registry has no Pack {pack!r:.200}")
        notes = {pin: _WAITING if pending else self._notes.get(pin) for pin in _due(view, pack)}
        return Review(pack, pending, {pin: note for pin, note in notes.items() if note})

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._device:
            self._device[1].close()

    def _work(self) -> None:
        while pack := self._next():
            due: list[str] = []
            try:
                if due := _due(view := self._log.view(), pack):
                    self._review(view, due)
            except Exception as error:  # One Pack must not end the reviews of all others.
                if not self._closed and not isinstance(error, ScellisError):
                    logging.getLogger(__name__).exception("the review of %s failed", pack)
                self._notes |= dict.fromkeys(due, f"the registry's proofs broke off: {error}")
            with self._changed:
                self._pending.discard(pack)

    def _next(self) -> str | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._new or self._resumed)
            return None if self._closed else (self._new or self._resumed).popleft()

    def _review(self, view: View, due: list[str]) -> None:
        from scellis.proofs.prover import Prover

        if not self._device and (profiles := list_profiles()):
            self._device = profiles[0], Prover(profiles[0], self._receipts)
        if not self._device:
            self._notes |= dict.fromkeys(due, _NO_ADAPTER)
            return
        profile, prover = self._device
        closure = Closure(nodes_of(view.releases(due)), view.read)
        pins = [*due, *filter(None, (closure.nodes[pin].entity.backward for pin in due))]
        receipts = prover.prove(closure, pins, seconds=REVIEW_SECONDS)
        self._notes |= _reasons(due, receipts)
        proven = {pin: closure.nodes[pin].entity.digest for pin in earned(closure, pins, receipts)}
        self._log.append(lambda now: _grant(proven, profile, now))


def _due(view: View, pack: str) -> list[str]:
    """The Pack's ops and kernels that have no tier event."""
    manifest = view.manifest(pack)
    return _ungranted(view, view.provable(manifest.entities) if manifest else [])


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
