"""Whether a Pack may be published, and as which events. No I/O."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.names import owner_of
from scellis.packs.manifest import Manifest
from scellis.packs.pack import Pack
from scellis.registry.protocol.events import Event, Job, OwnerClaimed, PackPublished
from scellis.registry.protocol.ownership import OwnerLedger, Ownership, ownership_in


class Ledger(OwnerLedger, Protocol):
    """What the log has settled so far."""

    def pack_digest(self, pin: str) -> str | None: ...
    def manifest(self, pin: str) -> Manifest | None: ...
    def entity_digests(self, pins: Collection[str]) -> dict[str, str]: ...


def check_signer(pack: Pack, job: Job | None, ledger: Ledger) -> Ownership | None:
    """The Pack's owner; None if this Pack would claim it."""
    owner, pin = ownership_in(ledger, pack.manifest.owner), pack.manifest.pin
    if owner is None or owner.lets_publish(pack.signer, job):
        return owner
    revoked = pack.signer in owner.revoked
    if revoked and ledger.pack_digest(pin) == pack.digest:
        return owner  # It signs nothing new.
    state = "is a revoked key" if revoked else "is not a signer" if job else "is not a key"
    message = f"{job.repository if job else pack.signer} signed {pin}, but {state} of {owner.name}"
    hint = f"sign with a key that `scellis key list {owner.name}` shows, or use another owner"
    raise ScellisError.of("forbidden", message, hint)


def admit(
    pack: Pack, published: PackPublished, gates: Sequence[Problem], ledger: Ledger
) -> list[Event]:
    """The events to append: none if the log has this very Pack. `gates` is what they found."""
    owner = check_signer(pack, published.job, ledger)
    name = owner.name if owner else pack.manifest.name.partition("/")[0]
    refuse_if_any([*gates, *_conflicts(pack, ledger), *_other_spellings(pack, name)])
    if ledger.pack_digest(pack.manifest.pin):
        return []
    return [published] if owner else [OwnerClaimed(published.time, name, (pack.signer,)), published]


def _conflicts(pack: Pack, ledger: Ledger) -> Iterator[Problem]:
    known = ledger.pack_digest(pack.manifest.pin)
    return pack.conflicts(ledger.entity_digests(pack.entities), known, ledger.manifest)


def _other_spellings(pack: Pack, owner: str) -> Iterator[Problem]:
    """Else `user/a-b/x` and `user/a_b/x` could be two entities of one owner."""
    owners = {owner_of(pin) for pin in pack.entities if pack.manifest.may_hold(pin)}
    for spelling in sorted({pack.manifest.name.partition("/")[0], *owners} - {owner}):
        message = f"the owner {spelling!r} is spelled {owner!r} in this registry"
        yield Problem("conflict", message, hint="use that spelling in every name")
