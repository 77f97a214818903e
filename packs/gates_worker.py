"""The gates as a worker, for a registry. It asks for files and published entities."""

from collections.abc import Iterator

import msgspec

from scellis.entities.blobs import Blob, Blobs, mismatch
from scellis.entities.entity import open_entity
from scellis.entities.errors import Problem
from scellis.packs.envelope import decode_envelope
from scellis.packs.gates import gate_problems
from scellis.packs.manifest import open_manifest
from scellis.packs.pack import Pack
from scellis.proofs.receipts import Receipt
from scellis.resolver.source import Release
from scellis.runtime.workers.serving import ask, serve


def gates(payload: tuple[bytes, bytes, dict[str, bytes]]) -> list[Problem]:
    envelope, receipts, blobs = payload
    signed = open_manifest(decode_envelope(envelope))
    pack = Pack(
        **msgspec.structs.asdict(signed),
        entities={pin: open_entity(blobs[d], d) for pin, d in signed.manifest.entities.items()},
        receipts=msgspec.json.decode(receipts, type=tuple[Receipt, ...]),
        read=Blobs(_open, blobs),
    )
    return gate_problems(pack, _find)


def _open(digest: str) -> Blob:
    def pieces() -> Iterator[bytes]:
        reading = ask("start", digest)
        while piece := ask("piece", reading):
            yield piece

    def read_at(offset: int, size: int) -> bytes:
        return bytes(ask("peek", (digest, offset, size)))

    refuse = mismatch(digest, "a file of the Pack")
    return Blob(digest, ask("size", digest), pieces, refuse, read_at)


def _find(pin: str) -> Release | None:
    if not (found := ask("find", pin)):
        return None
    digest, document, origin, pack = found
    return Release(open_entity(document, digest), origin, pack, ("community",))  # No gate asks.


if __name__ == "__main__":
    serve({"gates": gates})
