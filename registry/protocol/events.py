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


class KeysChanged(_Event, frozen=True, tag="keys/1"):
    owner: str
    request: bytes  # a `KeyChange`, as a key of the owner signed it
    signer: str
    signature: bytes


class OwnerRecovered(_Event, frozen=True, tag="recovery/1"):
    """The operator replaces all of an owner's keys and repositories by one key."""

    owner: str
    previous: int  # the position of the owner's last event
    key: str
    reason: str


class Repository(Struct, frozen=True, forbid_unknown_fields=True):
    """Where CI jobs run, as an OIDC issuer names it."""

    issuer: str
    name: str

    def __str__(self) -> str:
        return f"oidc:{self.issuer}#{self.name}"


class Job(Struct, frozen=True, forbid_unknown_fields=True):
    """What the registry read in a CI job's token."""

    repository: Repository
    claims: dict[str, str]  # its subject, and those that the owner's binding names


class PackPublished(_Event, frozen=True, tag="publish/1", omit_defaults=True):
    """Each entity in the manifest exists from here on, as `community`."""

    pack: str
    manifest: str  # its digest
    signer: str
    signature: bytes  # of the manifest's DSSE envelope
    receipts: str  # the digest of the publisher's receipts, which are kept to be shown
    job: Job | None = None  # if `signer` is a key that a CI job made for this one Pack

    @property
    def signed_by(self) -> str:
        return str(self.job.repository) if self.job else self.signer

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


class EntitiesCopied(_Event, frozen=True, tag="copy/1"):
    """Entities of another registry, which that registry's own evidence vouches for."""

    url: str
    registry: str  # its key
    evidence: str  # the digest of what it answered
    entities: dict[str, str]  # digests by pin


OwnerEvent = OwnerClaimed | KeysChanged | OwnerRecovered
Event = OwnerEvent | PackPublished | TierGranted | YankChanged | EntitiesCopied

_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def encode_event(event: Event) -> bytes:
    return msgspec.json.encode(event, order="deterministic")


def decode_event(leaf: bytes) -> Event:
    try:
        return _decoder.decode(leaf)
    except (ValueError, RecursionError) as error:
        message = f"the log has an event that this Scellis can't read: {str(error)!r:.200}"
        raise ScellisError.of("integrity", message, "a newer Scellis may have written it") from None
