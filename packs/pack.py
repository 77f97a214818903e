"""A Pack in memory: its signed manifest, its entities, their receipts and a way to its blobs."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from typing import Self

from msgspec import structs

from scellis.entities.blobs import LARGE_BLOB, Blob, Blobs, open_blob
from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, ReadBlob
from scellis.entities.errors import Problem
from scellis.packs.envelope import open_envelope
from scellis.packs.keys import Key
from scellis.packs.manifest import (
    MANIFEST_TYPE,
    Manifest,
    SignedManifest,
    differences,
    sign_manifest,
)
from scellis.packs.meta import PackMeta
from scellis.proofs.receipts import Receipt
from scellis.resolver.closure import Closure


class Pack(SignedManifest, frozen=True, gc=True):
    entities: Mapping[str, Entity]  # by pin
    receipts: tuple[Receipt, ...]  # the publisher's claims: shown, never trusted
    read: ReadBlob  # for each of `blobs`
    key: Key | None = None  # that signed it here; it also signs the request to publish
    request: bytes = b""  # that request, signed already by a key that is kept elsewhere

    @property
    def files(self) -> list[tuple[str, str]]:
        """The name and digest of each entity's files, and of the README and LICENSE."""
        tables = [*(entity.files for entity in self.entities.values()), self.manifest.extras]
        return [file for table in tables for file in table.items()]

    @property
    def file_names(self) -> dict[str, str]:
        """One name for each distinct file, by digest."""
        return {digest: name for name, digest in self.files}

    @property
    def blobs(self) -> list[str]:
        """The sorted digests of the entities' documents and of all files."""
        return sorted({*self.manifest.entities.values(), *self.file_names})

    @property
    def large_files(self) -> list[str]:
        """The sorted digests of the files that a registry keeps each by itself."""
        files = self.file_names.keys() - self.manifest.entities.values()
        return sorted(digest for digest in files if self.open(digest).size >= LARGE_BLOB)

    def open(self, digest: str) -> Blob:
        return open_blob(self.read, digest)

    def preferring(self, keys: Container[str | None]) -> Self:
        """With one of these keys as its signer, if one has signed: each signature stands alone."""
        if self.signer in keys:
            return self
        ranked = sorted(self.envelope.signatures, key=lambda each: each.keyid not in keys)
        envelope = structs.replace(self.envelope, signatures=tuple(ranked))
        signer = open_envelope(envelope, MANIFEST_TYPE).signer
        return structs.replace(self, envelope=envelope, signer=signer)

    def conflicts(
        self,
        published: Mapping[str, str],
        known: str | None,
        manifest: Callable[[str], Manifest | None],
    ) -> Iterator[Problem]:
        """`published` has the digests that a registry has for these pins, `known` the Pack's.
        `manifest` gives that registry's by a Pack's pin."""
        hint = "a published version never changes: run `scellis bump`"
        for pin, digest in sorted(published.items()):
            if (offered := self.entities[pin].digest) != digest:
                message = f"{pin} is published as {digest}, but this Pack has {offered}"
                yield Problem("conflict", message, hint=hint)
        if known not in (None, self.digest):
            message = f"the Pack {self.manifest.pin} is published as {known}, not {self.digest}"
            if (old := manifest(self.manifest.pin)) and (found := differences(old, self.manifest)):
                message += f": {found}"
            yield Problem("conflict", message, hint=hint)


def build_pack(
    meta: PackMeta,
    closure: Closure,
    pins: Iterable[str],
    extras: Mapping[str, bytes],
    receipts: Iterable[Receipt],
    key: Key,
) -> Pack:
    """Sign these entities as a Pack. Whether it may be published is for the gates to say."""
    entities = {pin: closure.nodes[pin].entity for pin in sorted(pins)}
    manifest = manifest_of(meta, entities, extras)
    at_hand = {entity.digest: entity.document for entity in entities.values()}
    at_hand |= {manifest.extras[name]: data for name, data in extras.items()}
    read = Blobs(partial(open_blob, closure.read), at_hand)
    signed = structs.asdict(sign_manifest(manifest, key))
    return Pack(**signed, entities=entities, receipts=tuple(receipts), read=read, key=key)


def manifest_of(
    meta: PackMeta, entities: Mapping[str, Entity], extras: Mapping[str, bytes]
) -> Manifest:
    return Manifest(
        **structs.asdict(meta),
        format=1,
        entities={pin: entity.digest for pin, entity in entities.items()},
        needs=foreign_uses(entities),
        extras={name: digest_of(data) for name, data in extras.items()},
    )


def foreign_uses(entities: Mapping[str, Entity]) -> dict[str, str]:
    """The pins, with their digests, that these entities use and don't include."""
    uses = (use for entity in entities.values() for use in entity.uses.values())
    return {pin: digest for pin, digest in uses if pin not in entities}
