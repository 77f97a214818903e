"""Whether a Pack may be published, and as which events. No I/O."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.names import owner_of
from scellis.packs.pack import Pack
from scellis.registry.events import Event, OwnerClaimed, PackPublished


class Ledger(Protocol):
    """What the log has settled so far."""

    def owner(self, folded: str) -> OwnerClaimed | None: ...
    def pack_digest(self, pin: str) -> str | None: ...
    def entity_digests(self, pins: Collection[str]) -> dict[str, str]: ...


def check_signer(pack: Pack, ledger: Ledger) -> None:
    claim = ledger.owner(pack.manifest.owner)
    if claim and pack.signer not in claim.keys:
        message = f"{pack.signer} signed {pack.manifest.pin}, but is not a key of {claim.owner}"
        hint = f"sign with the key that first published under {claim.owner}, or use another owner"
        raise ScellisError.of("forbidden", message, hint)


def admit(
    pack: Pack, published: PackPublished, gates: Sequence[Problem], ledger: Ledger
) -> list[Event]:
    """The events to append: none if the log has this very Pack. `gates` is what they found."""
    check_signer(pack, ledger)
    claim = ledger.owner(pack.manifest.owner)
    owner = claim.owner if claim else pack.manifest.name.partition("/")[0]
    refuse_if_any([*gates, *_conflicts(pack, ledger), *_other_spellings(pack, owner)])
    if ledger.pack_digest(pack.manifest.pin):
        return []
    return (
        [published] if claim else [OwnerClaimed(published.time, owner, (pack.signer,)), published]
    )


def _conflicts(pack: Pack, ledger: Ledger) -> Iterator[Problem]:
    for pin, digest in sorted(ledger.entity_digests(pack.entities).items()):
        if (offered := pack.entities[pin].digest) != digest:
            message = f"{pin} is published as {digest}, but this Pack has {offered}"
            hint = "a published version never changes: run `scellis bump`"
            yield Problem("conflict", message, hint=hint)
    if (known := ledger.pack_digest(pack.manifest.pin)) not in (None, pack.digest):
        message = f"the Pack {pack.manifest.pin} is published as {known}, not {pack.digest}"
        hint = "a published version never changes: run `scellis bump`"
        yield Problem("conflict", message, hint=hint)


def _other_spellings(pack: Pack, owner: str) -> Iterator[Problem]:
    """Else `user/a-b/x` and `user/a_b/x` could be two entities of one owner."""
    owners = {owner_of(pin) for pin in pack.entities if pack.manifest.may_hold(pin)}
    for spelling in sorted({pack.manifest.name.partition("/")[0], *owners} - {owner}):
        message = f"the owner {spelling!r} is spelled {owner!r} in this registry"
        yield Problem("conflict", message, hint="use that spelling in every name")
