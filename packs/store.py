"""The content store: files by digest, and published entities with the facts verified about them.

All of it is in one SQLite file, uncompressed, except that large blobs are files beside it. Nothing
is believed for being here: a blob or a document is checked against its digest on each read, and
facts against a checksum that also covers the registry and the pin that they are filed under.
"""

import os
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from scellis.entities.blobs import (
    LARGE_BLOB,
    Blob,
    Content,
    bytes_of,
    chunks_of,
    in_file,
    in_memory,
    mismatch,
    size_of,
)
from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.entities.files import replacing
from scellis.entities.limits import MIB
from scellis.packs.store_rows import Row, Stored, is_yanked, open_row, row_of
from scellis.resolver.source import Release

FOLDER = "store/v1"  # A new layout gets a new folder, so that two versions can share a home.
LARGE_FILES = "[0-9a-f]" * 64  # the pattern of their names
MEND = "`scellis sync` fetches it again"

_BUFFER_BYTES = 64 * MIB
_BUSY_SECONDS = 600
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, data BLOB)",
    "CREATE TABLE IF NOT EXISTS releases (registry TEXT, pin TEXT, facts BLOB, checksum BLOB,"
    " document BLOB, PRIMARY KEY (registry, pin))",
)
# Each row comes with the key that was asked for (`value`), since its own may be damaged.
_BLOBS = "json_each(?) CROSS JOIN blobs ON digest = value"
_CONTENT = "CAST(facts AS BLOB), CAST(checksum AS BLOB), CAST(document AS BLOB)"
_RELEASES = "json_each(?) CROSS JOIN releases ON registry = ? AND pin = value"


class CorruptStoreError(ScellisError):
    """The database itself is damaged, so it can't be mended row by row."""


class Store:
    """Safe to share between threads and processes. Reading creates nothing on disk."""

    def __init__(self, home: Path) -> None:
        self._folder = home / FOLDER
        self._path = self._folder / "store.sqlite"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def read(self, digest: str, name: str = "a file") -> bytes:
        with self._translating():
            return self.open(digest, name).read()

    def open(self, digest: str, name: str = "a file") -> Blob:
        for _, data in self._blobs([digest]):
            return self._open(digest, data, name)
        self.check()
        raise ScellisError.of("unresolved", f"the store lacks {digest}", "run `scellis sync`")

    def absent(self, digests: Collection[str]) -> set[str]:
        """The digests that the store doesn't hold, found without reading any content."""
        rows = self._rows(f"SELECT value FROM {_BLOBS}", _as_json(digests))
        return set(digests).difference(digest for (digest,) in rows)

    def unusable(self, digests: Collection[str]) -> set[str]:
        """The digests that are absent or whose content is damaged."""
        sound, large = set(), []
        for digest, data in self._blobs(digests):
            if data is None:
                large.append(digest)  # for later, since an open query keeps writers waiting
            elif digest_of(data) == digest:
                sound.add(digest)
        with self._translating():
            sound.update(digest for digest in large if self._open(digest, None).is_sound())
        return set(digests) - sound

    def has_large_files(self) -> bool:
        return any(self._folder.glob(LARGE_FILES))

    def releases(
        self, registry: str, pins: Collection[str], *, skip_damaged: bool = False
    ) -> dict[str, Stored]:
        """What the registry with this key has proven about these pins."""
        query = f"SELECT value, {_CONTENT} FROM {_RELEASES}"
        found = {}
        for pin, facts, checksum, document in self._rows(query, _as_json(pins), registry):
            if stored := open_row(registry, pin, facts or b"", checksum, document or b""):
                found[pin] = stored
            elif not skip_damaged:
                message = f"{pin} is damaged in the store at {self._folder}"
                raise ScellisError.of("integrity", message, MEND)
        return found

    def yanked(self, registry: str, pins: Collection[str]) -> list[str]:
        """Those of the pins that are stored as yanked, found without parsing their documents."""
        query = f"SELECT value, CAST(facts AS BLOB), CAST(checksum AS BLOB) FROM {_RELEASES}"
        return [
            pin
            for pin, facts, checksum in self._rows(query, _as_json(pins), registry)
            if is_yanked(registry, pin, facts or b"", checksum)
        ]

    def registries(self) -> list[str]:
        """The keys of the registries that entities came from."""
        return [str(key) for (key,) in self._rows("SELECT DISTINCT registry FROM releases")]

    def check(self) -> None:
        """Refuse if SQLite's own structures are damaged, so that a row seems absent or wrong.

        This reads the whole file, so it is for when something is found lacking.
        """
        for (verdict,) in self._rows("PRAGMA integrity_check(1)"):
            if verdict != "ok":
                raise self._damaged(verdict)

    def rows(self) -> Iterator[tuple[int, int, Stored | None]]:
        """The number and size of every release's row, and what it holds unless it is damaged."""
        query = f"SELECT rowid, registry, pin, {_CONTENT} FROM releases"
        for row, registry, pin, *columns in self._rows(query):
            data = [each or b"" for each in columns]
            yield row, sum(map(len, data)), open_row(registry, pin, *data)

    def compact(self) -> None:
        with self._lock, self._translating():
            self._connect().execute("VACUUM")

    def discard(self) -> None:
        """Start afresh, after CorruptStoreError."""
        with self._lock, self._translating():
            self.close()
            self._path.unlink(missing_ok=True)

    @contextmanager
    def transaction(self) -> Iterator["Transaction"]:
        """All that is put in the block is stored when it ends, or nothing if it raises."""
        with self._lock, self._translating(), ExitStack() as cleanup:
            transaction = Transaction(self, cleanup)
            yield transaction
            transaction.commit()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        return self._connection

    def _rows(self, query: str, *parameters: str) -> Iterator[Any]:
        with self._lock, self._translating():
            if self._connection or self._path.exists():
                connection = self._connect()
                # The tables come with the first commit, which another process may be making.
                if connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                    yield from connection.execute(query, parameters)

    def _blobs(self, digests: Collection[str]) -> Iterator[tuple[str, bytes | None]]:
        """A large one has no data here."""
        return self._rows(f"SELECT value, CAST(data AS BLOB) FROM {_BLOBS}", _as_json(digests))

    def _open(self, digest: str, data: bytes | None, name: str = "a file") -> Blob:
        refuse = mismatch(digest, f"{name} in the store at {self._folder}", MEND)
        if data is None:
            return in_file(self._large(digest), digest, refuse)
        return in_memory(data, digest, refuse)

    def _large(self, digest: str) -> Path:
        return self._folder / digest.removeprefix("sha256:")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError, OSError) as error:
            if _means_damage(error) and os.access(self._path, os.W_OK):
                raise self._damaged(str(error)) from None
            message = f"can't use the store at {self._folder}: {error}"
            hint = "check its permissions and free space, or set SCELLIS_HOME"
            raise ScellisError.of("failed", message, hint) from None

    def _damaged(self, reason: str) -> ScellisError:
        message = f"the store at {self._path} is damaged: {reason!r}"
        return CorruptStoreError.of("integrity", message, "`scellis sync` rebuilds it")


class Transaction:
    """Gathers writes in memory, so that other processes seldom wait for a download."""

    def __init__(self, store: Store, cleanup: ExitStack) -> None:
        self._store = store
        self._cleanup = cleanup
        self._connection: sqlite3.Connection | None = None
        self._blobs: list[tuple[str, bytes | None]] = []
        self._releases: list[Row] = []
        self._drafts: dict[Path, Path] = {}
        self._buffered = 0

    def put_blob(self, digest: str, content: Content) -> None:
        if size_of(content) >= LARGE_BLOB:
            self._draft(self._store._large(digest), content)
            self._blobs.append((digest, None))
            return
        self._blobs.append((digest, data := bytes_of(content)))
        self._buffered += len(data)
        if self._buffered > _BUFFER_BYTES:
            self.flush()

    def put_releases(self, registry: str, releases: Iterable[Release], evidence: str) -> None:
        self._releases += (row_of(registry, each, evidence) for each in releases)

    def flush(self) -> sqlite3.Connection:
        """Hand what is gathered to SQLite, which keeps other writers out from here on."""
        if not (connection := self._connection):
            connection = self._connection = self._store._connect()
            self._cleanup.callback(connection.rollback)
            connection.execute(f"PRAGMA cache_size = -{_BUFFER_BYTES // 1024}")
            connection.execute("PRAGMA page_size = 16384")  # of a new file: fewer writes
            connection.execute("BEGIN IMMEDIATE")
            for statement in _SCHEMA:
                connection.execute(statement)
        connection.executemany("REPLACE INTO blobs VALUES (?, ?)", self._blobs)
        connection.executemany("REPLACE INTO releases VALUES (?, ?, ?, ?, ?)", self._releases)
        self._blobs, self._releases, self._buffered = [], [], 0
        return connection

    def commit(self) -> None:
        if self._blobs or self._releases or self._connection:
            connection = self.flush()
            for draft, path in self._drafts.items():
                draft.replace(path)
            connection.commit()

    def _draft(self, path: Path, content: Content) -> None:
        draft = path.with_name(f".{os.urandom(8).hex()}.draft")
        draft.parent.mkdir(parents=True, exist_ok=True)
        self._cleanup.callback(draft.unlink, missing_ok=True)
        with replacing(draft) as stream:
            stream.writelines(chunks_of(content))
        self._drafts[draft] = path


def _as_json(values: Collection[str]) -> str:
    return msgspec.json.encode(list(values)).decode()


def _means_damage(error: Exception) -> bool:
    """Our statements are fixed, so whatever isn't the machine's fault is the file's."""
    machine = ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "PERM", "NOMEM", "READONLY_")
    name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    return not isinstance(error, OSError) and not name.startswith(machine)
