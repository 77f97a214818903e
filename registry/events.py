"""The log's events. A leaf is one event as JSON, whose `type` holds its kind and version.

Leaves are hashed and sent as they were first written, never encoded again.
"""

import msgspec
from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner
from scellis.entities.trust import Tier


class _Event(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    time: int  # seconds since the epoch


class OwnerClaimed(_Event, frozen=True, tag="owner/1"):
    """Binds an owner, in the spelling that it keeps, to the keys that may sign for it."""

    owner: str
    keys: tuple[str, ...]


class PackPublished(_Event, frozen=True, tag="publish/1"):
    """Each entity in the manifest exists from here on, as `community`."""

    pack: str
    manifest: str  # its digest
    signer: str
    signature: bytes  # of the manifest's DSSE envelope
    receipts: str  # the digest of the publisher's receipts, which are kept to be shown

    @property
    def owner(self) -> str:
        return fold_owner(self.pack.partition("/")[0])


class TierGranted(_Event, frozen=True, tag="tier/1"):
    tier: Tier
    entities: dict[str, str]  # digests by pin
    basis: str  # what earned it, for people to read


class YankChanged(_Event, frozen=True, tag="yank/1"):
    request: bytes  # a `Yank`, as its owner signed it
    signer: str
    signature: bytes


Event = OwnerClaimed | PackPublished | TierGranted | YankChanged

_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def encode_event(event: Event) -> bytes:
    return msgspec.json.encode(event, order="deterministic")


def decode_event(leaf: bytes) -> Event:
    try:
        return _decoder.decode(leaf)
    except (ValueError, RecursionError) as error:
        message = f"the log has an event that this Scellis can't read: {str(error)!r:.200}"
        raise ScellisError.of("integrity", message, "a newer Scellis may have written it") from None
