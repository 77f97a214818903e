"""`vendor/scellis/`: releases with their evidence in `index`, and each file under its digest.

It comes with a clone, so nothing in it is believed or copied elsewhere: a release counts only if
its evidence holds under the key that `scellis.toml` gives for its owner's registry.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from scellis.entities import limits
from scellis.entities.digests import digest_of
from scellis.entities.errors import Place, ScellisError
from scellis.entities.files import replacing
from scellis.entities.names import owner_of
from scellis.packs.store import Store, Stored
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.routes import Route, Router
from scellis.registry.protocol.verifier import decode_part, verify_evidence
from scellis.registry.protocol.wire import Evidence
from scellis.resolver.source import Release

# Git takes a file with a NUL near its start for binary, and leaves its line ends alone.
HEADER = b"scellis vendor 1\0\n"
_OWN_NAME = re.compile(r"[0-9a-f]{64}|\.(?:[0-9a-f]{64}|index)\.[0-9a-f]+\.tmp")
_CHECKSUM_BYTES = 32

_Sections = list[tuple[bytes, list[bytes]]]  # evidence, and the documents that it proves


class Contents(NamedTuple):
    listing: bytes  # what the index holds
    files: set[str]
    keys: dict[str, str]  # the registry's key, by pin


class Vendor:
    def __init__(self, index: Path) -> None:
        self._folder = index.parent
        self._stored: dict[str, Stored] = {}
        self._logs: dict[str, tuple[str, int]] = {}  # the key and the size, by evidence
        self.evidence: dict[str, bytes] = {}
        data = _read(index)
        checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if checksum != sha256(body).digest():
            raise _damaged(index, "it was changed")
        try:
            for evidence, documents in decode_part(body, _Sections):
                self._take(evidence, documents)
        except ScellisError as error:
            raise _damaged(index, error.problems[0].message) from None
        entities = (each.release.entity for each in self._stored.values())
        self.files = {digest for entity in entities for digest in entity.files.values()}

    def releases(self, route: Route, pins: Iterable[str]) -> dict[str, Stored]:
        found = {pin: self._stored[pin] for pin in pins if pin in self._stored}
        for pin, each in found.items():
            if (key := self._logs[each.evidence][0]) != route.key:
                given = f"scellis.toml gives {route.key or 'no key'} for {route.url}"
                raise _damaged(
                    self._folder / "index", f"{pin} is vouched for by {key}, but {given}"
                )
        return found

    def updated(self, vendored: Mapping[str, Stored], key: str, store: Store) -> dict[str, Stored]:
        """With the store's facts where they come from a longer log, such as a later yank."""

        @cache
        def size_of(evidence: str) -> int:
            return open_checkpoint(decode_part(store.read(evidence), Evidence).checkpoint, key).size

        found = dict(vendored)
        with suppress(ScellisError):  # A vendored workspace doesn't depend on the store.
            for pin, each in store.releases(key, vendored, skip_damaged=True).items():
                ours = vendored[pin]
                if (
                    each.release != ours.release
                    and size_of(each.evidence) > self._logs[ours.evidence][1]
                ):
                    found[pin] = each
        return found

    def read(self, digest: str) -> bytes:
        path = self._folder / _name(digest)
        if digest_of(data := _read(path)) != digest:
            raise _damaged(path, "its content is not what its digest says")
        return data

    def check(self, router: Router) -> None:
        for pin in self._stored:
            self.releases(router.route(owner_of(pin)), [pin])
        for digest in self.files:
            self.read(digest)

    def _take(self, evidence: bytes, documents: list[bytes]) -> None:
        proven, digest = verify_evidence(evidence, documents), digest_of(evidence)
        self.evidence[digest], self._logs[digest] = evidence, (proven.key, proven.checkpoint.size)
        self._stored |= {pin: Stored(each, digest) for pin, each in proven.releases.items()}


def contents_of(proven: Iterable[tuple[Release, str]], read: Callable[[str], bytes]) -> Contents:
    """`proven` pairs each release with the digest of its evidence."""
    grouped = defaultdict(list)
    for release, digest in proven:
        grouped[digest].append(release.entity)
    sections: _Sections = []
    files, keys = set[str](), dict[str, str]()
    for digest, entities in grouped.items():
        sections.append((read(digest), [entity.document for entity in entities]))
        keys |= dict.fromkeys((each.pin for each in entities), verify_evidence(*sections[-1]).key)
        files.update(file for entity in entities for file in entity.files.values())
    body = msgspec.msgpack.encode(sections)
    return Contents(sha256(body).digest() + body, files, keys)


def write_files(index: Path, contents: Contents, read: Callable[[str], bytes]) -> int:
    """Add what the old index ignores, so nothing changes yet. Returns how many were written."""
    for folder in (index.parent.parent, index.parent):
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            raise ScellisError.of("input", f"{folder} is not a plain folder", "move it away")
        folder.mkdir(exist_ok=True)
    return sum(_write(index.parent / _name(digest), read(digest)) for digest in contents.files)


def switch_to(index: Path, contents: Contents) -> tuple[bool, int]:
    """Replace the index, then drop stale files. Returns whether it changed, and how many went."""
    changed, wanted = _write(index, contents.listing), set(map(_name, contents.files))
    stale = [path for path in index.parent.iterdir() if path.name not in wanted and _is_own(path)]
    for path in stale:
        path.unlink(missing_ok=True)
    return changed, len(stale)


def _name(digest: str) -> str:
    return digest.removeprefix("sha256:")


def _is_own(path: Path) -> bool:
    if not _OWN_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(HEADER)) == HEADER


def _write(path: Path, data: bytes) -> bool:
    with suppress(ScellisError):
        if _read(path) == data:
            return False
    with replacing(path) as stream:
        stream.writelines((HEADER, data))
    return True


def _read(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > limits.PACK_BYTES + len(HEADER):
        raise _damaged(path, "it is missing, too large or not a plain file")
    with path.open("rb") as stream:
        if stream.read(len(HEADER)) != HEADER:
            raise _damaged(path, "it was changed, or a newer Scellis wrote it")
        return stream.read()


def _damaged(path: Path, cause: str) -> ScellisError:
    hint = "restore vendor/ from version control, or run `scellis vendor`"
    return ScellisError.of("integrity", cause, hint, Place("/".join(path.parts[-3:])))
