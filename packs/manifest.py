"""A Pack's manifest: RFC 8785 JSON, whose digest is the Pack's identity.

It names everything in the Pack by digest and holds no date, key or receipt, so packing the same
entities again, on any machine, gives the same Pack.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from scellis.entities.digests import Digest, canonical, digest_of
from scellis.entities.errors import ScellisError
from scellis.packs.envelope import Envelope, open_envelope, payload_type_of, sign
from scellis.packs.keys import Key
from scellis.packs.meta import PackMeta

MANIFEST_TYPE = payload_type_of("pack", 1)
_SHOWN = 10  # differences


class Manifest(PackMeta, frozen=True, kw_only=True):
    format: Literal[1]
    entities: dict[str, Digest]  # by pin
    needs: dict[str, Digest]  # by pin: what those entities use directly, outside the Pack
    extras: dict[str, Digest]  # by file name: the README and the LICENSE


class SignedManifest(Struct, frozen=True, gc=False):
    manifest: Manifest
    document: bytes  # the bytes that were signed
    digest: str
    envelope: Envelope
    signer: str


_decoder = msgspec.json.Decoder(Manifest)


def sign_manifest(manifest: Manifest, key: Key) -> SignedManifest:
    document = canonical(manifest)
    envelope = sign(MANIFEST_TYPE, document, key)
    return SignedManifest(manifest, document, digest_of(document), envelope, key.public)


def open_manifest(envelope: Envelope) -> SignedManifest:
    """Verify the signature, then parse. The caller checks that `signer` is the owner's key."""
    document, signer, _ = open_envelope(envelope, MANIFEST_TYPE)
    try:
        manifest = _decoder.decode(document)
    except (ValueError, RecursionError) as error:
        message = f"not a Pack manifest that this Scellis can read: {error}"
        raise ScellisError.of("integrity", message, "a newer Scellis may have written it") from None
    return SignedManifest(manifest, document, digest_of(document), envelope, signer)


def differences(old: Manifest, new: Manifest) -> str:
    """In words. `needs` follows from the entities, so it is left out."""
    fields = PackMeta.__struct_fields__
    found = [f"`{each}` differs" for each in fields if getattr(old, each) != getattr(new, each)]
    before, after = (each.extras | each.entities for each in (old, new))
    for name in before | after:
        if before.get(name) != after.get(name):
            how = "is new" if name not in before else "differs" if name in after else "is gone"
            found.append(f"{name} {how}")
    more = [f"and {len(found) - _SHOWN:,} more"] if found[_SHOWN:] else []
    return "; ".join(found[:_SHOWN] + more)
