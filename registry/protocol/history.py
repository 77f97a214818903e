"""What events, already shown to be in a log, add up to. Each owner's signature is checked here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, NoReturn

import msgspec

from scellis.entities.digests import digest_of, is_canonical
from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner
from scellis.entities.trust import Tier
from scellis.packs.envelope import signed_bytes
from scellis.packs.keys import verify
from scellis.packs.manifest import MANIFEST_TYPE, Manifest
from scellis.packs.signatures import each_holds
from scellis.registry.protocol import yanks
from scellis.registry.protocol.events import (
    Event,
    KeysChanged,
    OwnerClaimed,
    OwnerRecovered,
    PackPublished,
    TierGranted,
    YankChanged,
)
from scellis.registry.protocol.ownership import Ownership
from scellis.registry.protocol.signing import Signed, open_request

_decode_manifest = msgspec.json.Decoder(Manifest).decode


class Listing(NamedTuple):
    """Where a digest was first published, and the tiers that it has held since."""

    pin: str
    event: PackPublished
    license: str
    tiers: tuple[Tier, ...] = ("community",)


class History:
    """`events` are by position, in the order of the log that `key` signs."""

    def __init__(self, key: str, events: Mapping[int, Event], manifests: Iterable[bytes]) -> None:
        self.listings: dict[str, Listing] = {}  # by digest
        self.packs: dict[str, str] = {}  # digests by pin
        self.reasons: dict[str, str | None] = {}  # by the target of a yank
        self.owners: dict[str, Ownership] = {}  # by folded name
        self._key = key
        self._later_packs: defaultdict[str, list[str]] = defaultdict(list)  # by digest
        self._last_yanks: dict[str, int] = {}
        self._documents = documents = {digest_of(document): document for document in manifests}
        signed = _signed(events, documents)
        for position, event in events.items():
            match event:
                case OwnerClaimed():
                    if fold_owner(event.owner) in self.owners:
                        refuse(f"the owner {event.owner!r} is claimed twice")
                    self.owners[fold_owner(event.owner)] = Ownership(event, position)
                case KeysChanged() | OwnerRecovered():
                    self._change_keys(event, position)
                case PackPublished():
                    self._publish(event, documents.get(event.manifest), signed[position])
                case TierGranted():
                    self._grant(event)
                case YankChanged():
                    self._yank(event, position)

    def yanked(self, digest: str) -> str | None:
        if not self.reasons:
            return None
        pin, event, *_ = self.listings[digest]
        return yanks.reason_for(pin, [event.pack, *self._later_packs.get(digest, ())], self.reasons)

    def manifest(self, pin: str) -> Manifest | None:
        return _decode_manifest(self._documents[self.packs[pin]]) if pin in self.packs else None

    def _change_keys(self, event: KeysChanged | OwnerRecovered, position: int) -> None:
        if not (owner := self.owners.get(fold_owner(event.owner))):
            refuse(f"the keys of {event.owner!r:.200} change before it is claimed")
        try:
            owner.follow(event, position, self._key)
        except ScellisError as error:
            refuse(error.problems[0].message)

    def _publish(self, event: PackPublished, document: bytes | None, signed: bool) -> None:
        manifest = self._manifest(event, document, signed)
        self.packs.setdefault(event.pack, event.manifest)
        for pin, digest in manifest.entities.items():
            if not manifest.may_hold(pin):
                continue
            if digest not in self.listings:
                self.listings[digest] = Listing(pin, event, manifest.license)
            elif self.listings[digest].pin == pin:
                self._later_packs[digest].append(event.pack)

    def _grant(self, event: TierGranted) -> None:
        if event.tier == "official":
            refuse("the log grants `official`, which is core's alone")
        for pin, digest in event.entities.items():
            if (listing := self.listings.get(digest)) and listing.pin == pin:
                self.listings[digest] = listing._replace(tiers=(*listing.tiers, event.tier))

    def _yank(self, event: YankChanged, position: int) -> None:
        try:
            signed = Signed(event.request, event.signer, event.signature)
            yank = open_request(yanks.Yank, signed, self._key)
            owner = self.owners.get(yanks.owner_of_target(yank.target))
            yanks.check_authority(yank, event.signer, owner)
            yanks.check_turn(yank, self._last_yanks.get(yank.target, -1), position)
        except ScellisError as error:
            refuse(error.problems[0].message)
        self._last_yanks[yank.target], self.reasons[yank.target] = position, yank.outcome

    def _manifest(self, event: PackPublished, document: bytes | None, signed: bool) -> Manifest:
        if document is None:
            refuse(f"the manifest of {event.pack!r} is not the one in the log")
        owner = self.owners.get(event.owner)
        if owner is None or not owner.lets_publish(event.signer, event.job):
            kind = "a repository" if event.job else "a key"
            message = f"{event.pack!r} is signed by {event.signed_by!r:.600}"
            refuse(f"{message}, which is not {kind} of its owner")
        if not signed:
            refuse(f"the signature of {event.pack!r} doesn't hold")
        try:
            manifest = _decode_manifest(document)
        except (ValueError, RecursionError) as error:
            refuse(f"this Scellis can't read the manifest of {event.pack!r}: {str(error)!r:.200}")
        if not is_canonical(document):
            refuse(f"the manifest of {event.pack!r} is not canonical JSON")
        if manifest.pin != event.pack:
            refuse(f"the log has the Pack {manifest.pin!r:.200} as {event.pack!r}")
        return manifest


def _signed(events: Mapping[int, Event], documents: Mapping[str, bytes]) -> dict[int, bool]:
    """For each publish event, whether the key that it names signed its manifest."""

    def holds(event: PackPublished) -> bool:
        if (document := documents.get(event.manifest)) is None:
            return False
        return verify(event.signer, signed_bytes(MANIFEST_TYPE, document), event.signature)

    published = {at: event for at, event in events.items() if isinstance(event, PackPublished)}
    return dict(zip(published, each_holds(holds, [*published.values()]), strict=True))


def refuse(message: str) -> NoReturn:
    raise ScellisError.of("integrity", message) from None
