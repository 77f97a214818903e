"""`vendor/scellis/`: releases with their evidence in `index`, and each file under its digest.

It comes with a clone, so nothing in it is believed or copied elsewhere: a release counts only if
its evidence holds under the key that `scellis.toml` gives for its owner's registry.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from scellis.entities import limits
from scellis.entities.blobs import Blob, Content, chunks_of, in_file
from scellis.entities.digests import digest_of
from scellis.entities.errors import Place, ScellisError
from scellis.entities.files import replace_many
from scellis.entities.names import owner_of
from scellis.packs.store import Store
from scellis.packs.store_rows import Stored
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.routes import Route, Router
from scellis.registry.protocol.verifier import decode_part, verify_evidence
from scellis.registry.protocol.wire import Evidence
from scellis.resolver.source import Release

# Git takes a file with a NUL near its start for binary, and leaves its line ends alone.
HEADER = b"scellis vendor 1\0\n"
_LATER = re.compile(rb"scellis vendor ([2-9]|[1-9][0-9]+)\0\n")
_OWN_NAME = re.compile(r"[0-9a-f]{64}|\.(?:[0-9a-f]{64}|index)\.\w+\.tmp")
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
        _check_header(index)
        data = index.read_bytes()[len(HEADER) :]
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

    def open(self, digest: str) -> Blob:
        return _open(self._folder / _name(digest), digest)

    def check(self, router: Router) -> None:
        for pin in self._stored:
            self.releases(router.route(owner_of(pin)), [pin])
        for digest in self.files:
            self.open(digest).verify()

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


def write_files(index: Path, contents: Contents, source: Callable[[str], Blob]) -> int:
    """Add what the old index ignores, so nothing changes yet. Returns how many were written."""
    _refuse_later(index)
    for folder in (index.parent.parent, index.parent):
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            raise ScellisError.of("input", f"{folder} is not a plain folder", "move it away")
        folder.mkdir(exist_ok=True)
    paths = {digest: index.parent / _name(digest) for digest in contents.files}
    due = {path: _stored(source(each)) for each, path in paths.items() if not _holds(path, each)}
    replace_many(due)
    return len(due)


def index_due(index: Path, contents: Contents) -> dict[Path, bytes]:
    """What is left to write for the switch to these contents."""
    return {} if _holds(index, digest_of(contents.listing)) else {index: HEADER + contents.listing}


def drop_stale(index: Path, contents: Contents) -> int:
    """Returns how many files went."""
    wanted = set(map(_name, contents.files))
    stale = [path for path in index.parent.iterdir() if path.name not in wanted and _is_own(path)]
    for path in stale:
        path.unlink(missing_ok=True)
    return len(stale)


def _name(digest: str) -> str:
    return digest.removeprefix("sha256:")


def _is_own(path: Path) -> bool:
    if not _OWN_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(HEADER)) == HEADER


def _holds(path: Path, digest: str) -> bool:
    with suppress(ScellisError):
        return _open(path, digest).is_sound()
    return False


def _stored(content: Content) -> Iterator[bytes]:
    yield HEADER
    yield from chunks_of(content)


def _open(path: Path, digest: str) -> Blob:
    _check_header(path)
    cause = "its content is not what its digest says"
    return in_file(path, digest, lambda _: _damaged(path, cause), HEADER)


def _check_header(path: Path) -> None:
    if not path.is_file() or path.stat().st_size > limits.PACK_BYTES + len(HEADER):
        raise _damaged(path, "it is missing, too large or not a plain file")
    with path.open("rb") as stream:
        if stream.read(len(HEADER)) != HEADER:
            _refuse_later(path)
            raise _damaged(path, "it was changed")


def _refuse_later(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as stream:
            if later := _LATER.match(stream.read(2 * len(HEADER))):
                message = f"it has format {int(later[1])}, and this Scellis reads up to 1"
                raise ScellisError.of("integrity", message, "upgrade Scellis", _place(path))


def _damaged(path: Path, cause: str) -> ScellisError:
    hint = "restore vendor/ from version control, or run `scellis vendor`"
    return ScellisError.of("integrity", cause, hint, _place(path))


def _place(path: Path) -> Place:
    return Place("/".join(path.parts[-3:]))
