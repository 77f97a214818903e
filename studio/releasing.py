"""The gates as a checklist, and publishing with a key that never leaves the browser.

The Pack is built under a throwaway key, since its identity doesn't depend on who signs. Nothing is
kept between `prepare` and `publish`: it is built again, and must be what was signed.
"""

import time
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from scellis.authoring.publishing import examined
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.limits import MIB
from scellis.packs.envelope import enveloped, payload_type_of
from scellis.packs.gates import Gate, meta_problems
from scellis.packs.keys import Key
from scellis.packs.manifest import MANIFEST_TYPE, open_manifest
from scellis.packs.pack import Pack
from scellis.project.session import Session
from scellis.registry.client.credentials import REQUEST_SECONDS
from scellis.registry.protocol.describe import Published
from scellis.registry.protocol.permits import PublishRequest
from scellis.registry.protocol.signing import Signed
from scellis.registry.protocol.wire import Query

PublicKey = Annotated[str, Meta(pattern=r"^ed25519:[0-9a-f]{64}\Z")]

_SHOWN_BYTES = MIB  # A larger file is shown by its digest alone.


class Verdict(Struct, frozen=True):
    name: Gate
    passed: bool | None  # None until the lockfile gate lets it be judged
    problems: list[Problem]


class Checklist(Struct, frozen=True):
    passed: bool
    gates: list[Verdict]


class File(Struct, frozen=True):
    size: int
    base64: bytes | None


class Prepared(Struct, frozen=True, kw_only=True):
    manifest: str
    manifest_type: str = MANIFEST_TYPE
    documents: dict[str, str]  # by pin
    files: dict[str, File]  # by digest
    registry: dict[str, str]  # its `url` and its `key`
    request: str
    request_type: str = payload_type_of(PublishRequest.kind, 1)
    enrolled: bool | None  # None if the registry doesn't know the owner


class Signatures(Struct, frozen=True, forbid_unknown_fields=True):
    key: PublicKey
    manifest: str
    manifest_signature: bytes
    request: str
    request_signature: bytes


class Wrapping(Struct, frozen=True):
    name: str  # under which a browser stores the wrapped key
    secret: bytes


def wrapping(session: Session) -> Wrapping:
    """It derives from a key file that signs for nobody, and so has a key file's protections."""
    path = session.options.home / "keys" / "browser.wrap"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        with suppress(FileExistsError):
            Key.generate().save(path)
    key = Key.load(path)
    return Wrapping(key.public, sha256(key.sign(b"scellis studio wrapping 1")).digest())


def gates(session: Session) -> Checklist:
    meta = session.snapshot.config.pack
    try:
        pack, problems = examined(session)
    except ScellisError as error:
        pack, problems = None, [*error.problems, *meta_problems(meta)]
    found: dict[Gate, list[Problem]] = {gate: [] for gate in get_args(Gate)}
    for problem in dict.fromkeys(problems):
        # What names no gate is a failed proof, or else a fault on the way to the pins.
        named = (gate for gate in found if problem.message.startswith(f"{gate} gate: "))
        found[next(named, "receipts" if pack else "lockfile")].append(problem)
    unjudged = () if pack else ("receipts", "metadata")
    verdicts = [
        Verdict(gate, False if failures else None if gate in unjudged else True, failures)
        for gate, failures in found.items()
    ]
    return Checklist(not problems, verdicts)


def prepare(session: Session, key: str) -> Prepared:
    pack, problems = examined(session)
    refuse_if_any(problems)
    assert pack
    url, _, updater = session.registries.link(owner := pack.manifest.owner, "publishing")
    fetched = updater.fetch(Query(owners=[owner]))
    updater.remember()
    known = fetched.history.owners.get(owner)
    request = PublishRequest(fetched.key, pack.digest, int(time.time()) + REQUEST_SECONDS)
    return Prepared(
        manifest=pack.document.decode(),
        documents={pin: entity.document.decode() for pin, entity in pack.entities.items()},
        files={digest: _file(pack, digest) for digest in pack.file_names},
        registry={"url": url, "key": fetched.key},
        request=msgspec.json.encode(request).decode(),
        enrolled=None if known is None else key in known.keys,
    )


def publish(session: Session, given: Signatures) -> Published:
    envelope = enveloped(
        MANIFEST_TYPE, given.manifest.encode(), given.key, given.manifest_signature
    )
    signed = open_manifest(envelope)
    pack, problems = examined(session)
    if pack is None or pack.digest != signed.digest:
        message = "the workspace has changed since this Pack was prepared; nothing was sent"
        raise ScellisError.of("conflict", message, "review it again, and sign what it is now")
    refuse_if_any(problems)
    request = msgspec.json.encode(
        Signed(given.request.encode(), given.key, given.request_signature)
    )
    return session.registries.publish(replace(pack, **asdict(signed), key=None, request=request))


def _file(pack: Pack, digest: str) -> File:
    blob = pack.open(digest)
    return File(blob.size, blob.read() if blob.size <= _SHOWN_BYTES else None)
