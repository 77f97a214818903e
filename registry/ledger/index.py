"""The SQLite index of the log. It is a cache: deleting it loses nothing.

Rows are only ever added, each with the position of its event. So a reader that ignores positions
from its checkpoint's size on sees exactly that log, whatever is committed meanwhile.
"""

import sqlite3
import threading
import weakref
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
from sqlite_utils import Database

from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, open_entity
from scellis.entities.names import fold_owner, split_pin
from scellis.entities.schema.records import GradientRule, Kernel, Op, Reducer
from scellis.packs.builtins import core
from scellis.packs.manifest import Manifest
from scellis.registry.ledger import cataloguing, copies
from scellis.registry.ledger.cataloguing import EACH, Catalogue
from scellis.registry.ledger.objects import Batch, Objects, intact
from scellis.registry.protocol.events import (
    EntitiesCopied,
    KeysChanged,
    OwnerClaimed,
    OwnerRecovered,
    PackPublished,
    TierGranted,
    YankChanged,
    decode_event,
)
from scellis.registry.protocol.merkle import leaf_hash
from scellis.registry.protocol.yanks import read_yank

__all__ = ["EACH", "Index"]

VERSION = 3

_TABLES: dict[str, cataloguing.Table] = {
    **cataloguing.TABLES,
    "batches": ("number", {"number": int}),
    "events": ("position", {"position": int, "hash": bytes, "leaf": bytes}),
    "owners": (("owner", "position"), {"owner": str, "position": int}),
    "packs": (
        "position",
        {"position": int, "pin": str, "owner": str, "digest": str, "time": int, "manifest": bytes},
    ),
    "entities": (
        "pin",
        {
            "pin": str,
            "id": str,
            "version": int,
            "position": int,  # of the first Pack that published it
            "digest": str,
            "provable": bool,
            "needs": str,  # pins, and below digests, with spaces between
            "files": str,
            "document": bytes,
        },
    ),
    "copies": ("pin", copies.COLUMNS),
    "holdings": (("pin", "position"), {"pin": str, "position": int}),  # each Pack of an entity
    "yanks": (("target", "position"), {"target": str, "position": int, "reason": str}),
    "grants": (("pin", "position"), {"pin": str, "position": int, "tier": str}),
    # The one table that loses rows: ops and kernels, by Pack, whose proofs aren't known to be over.
    "unproven": (("position", "pin"), {"position": int, "pin": str}),
    "blobs": ("digest", {"digest": str, "data": bytes}),  # those in bundles
}


class _Lifetime:
    """It goes when the thread that holds it ends."""


class Index:
    """Each thread has a connection of its own, and no reader waits for a writer."""

    def __init__(self, path: Path, objects: Objects) -> None:
        self._path, self._objects = path, objects
        self._local = threading.local()

    @property
    def current(self) -> bool:
        """Whether it exists, and in this version's layout."""
        return bool(self._db.execute("PRAGMA user_version").fetchone()[0] == _layout())

    def reset(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._path.touch(0o600)  # It may be private. SQLite gives its other files this mode.
        db = self._db
        db.enable_wal()
        for name, (key, columns) in _TABLES.items():
            db.table(name).create(columns, pk=key)
        db.table("packs").create_index(["pin"], unique=True)
        db.table("entities").create_index(["id", "version"])
        db.table("copies").create_index(["id", "version"])
        db.table("copies").create_index(["owner"])
        db.table("unproven").create_index(["pin"])
        Catalogue(db, self.rows).create()
        db.execute(f"PRAGMA user_version = {_layout()}")

    def close(self) -> None:
        if db := self._local.__dict__.pop("db", None):
            db.close()

    def rows(self, query: str, *parameters: object) -> list[Any]:
        """A collection among the parameters stands for the list after `EACH`."""
        values = [
            each if isinstance(each, str) or not isinstance(each, Collection) else _as_json(each)
            for each in parameters
        ]
        return self._db.conn.execute(query, values).fetchall()

    def leaves(self) -> tuple[int, list[bytes]]:
        """How many batches are indexed, and the hashes of their events."""
        with self._db.atomic():
            [(count,)] = self.rows("SELECT count(*) FROM batches")
            return count, [
                each for (each,) in self.rows("SELECT hash FROM events ORDER BY position")
            ]

    def read(self, digest: str) -> bytes:
        for (data,) in self.rows("SELECT data FROM blobs WHERE digest = ?", digest):
            return intact(data, digest)
        return self._objects.blob(digest)

    def apply(self, number: int, first: int, batch: Batch) -> None:
        """Add a batch whose events start at position `first`, unless another process has."""
        with self._db.atomic():
            if not self._insert("batches", [(number,)]):
                return
            for bundle in batch.bundles:
                self._insert("blobs", [(digest_of(b), b) for b in self._objects.bundled(bundle)])
            for position, leaf in enumerate(batch.events, first):
                self._insert("events", [(position, leaf_hash(leaf), leaf)])
                self._apply_event(position, leaf)

    def mark_unproven(self, position: int, pins: Collection[str]) -> None:
        """Replace what waits for proofs in the Pack at this position."""
        with self._db.atomic():
            self.rows("DELETE FROM unproven WHERE position = ?", position)
            self._insert("unproven", [(position, pin) for pin in pins])

    def _apply_event(self, position: int, leaf: bytes) -> None:
        match event := decode_event(leaf):
            case OwnerClaimed() | KeysChanged() | OwnerRecovered():
                self._insert("owners", [(fold_owner(event.owner), position)])
            case PackPublished():
                self._apply_pack(position, event)
            case EntitiesCopied():
                self._apply_copy(position, event)
            case YankChanged():
                yank = read_yank(event.request)
                self._insert("yanks", [(yank.target, position, yank.outcome)])
            case TierGranted():
                self._insert("grants", [(pin, position, event.tier) for pin in event.entities])
                self.rows(f"DELETE FROM unproven WHERE pin {EACH}", event.entities)
                Catalogue(self._db, self.rows).grant(position, event.entities, event.tier)

    def _apply_pack(self, position: int, event: PackPublished) -> None:
        document = self.read(event.manifest)
        manifest = msgspec.json.decode(document, type=Manifest)
        row = (position, event.pack, manifest.owner, event.manifest, event.time, document)
        self._insert("packs", [row])
        pins = manifest.entities
        known = {pin for (pin,) in self.rows(f"SELECT pin FROM entities WHERE pin {EACH}", pins)}
        new = [open_entity(self.read(pins[pin]), pins[pin]) for pin in pins if pin not in known]
        self._insert("entities", [_entity_row(position, entity) for entity in new])
        self._insert("holdings", [(pin, position) for pin in pins])
        self.rows(
            f"INSERT INTO unproven SELECT ?, pin FROM entities WHERE pin {EACH} AND provable"
            " AND NOT EXISTS (SELECT 1 FROM grants WHERE grants.pin = entities.pin)",
            position,
            pins,
        )
        Catalogue(self._db, self.rows).publish(position, new, manifest.license)

    def _apply_copy(self, position: int, event: EntitiesCopied) -> None:
        self._insert("copies", list(copies.copy_rows(position, event, self.read)))
        held = copies.Copies(self.rows, position + 1)
        new = [each.pin for each in held.entries(event.entities) if each.position == position]
        releases = list(filter(None, map(held.release, new)))
        Catalogue(self._db, self.rows).copy(position, releases)

    def _insert(self, table: str, rows: list[tuple[object, ...]]) -> int:
        """The first row for a key stays. This is several times as fast as `insert_all`."""
        marks = ", ".join("?" * len(_TABLES[table][1]))
        statement = f"INSERT OR IGNORE INTO {table} VALUES ({marks})"
        return self._db.conn.executemany(statement, rows).rowcount

    @property
    def _db(self) -> Database:
        db: Database | None = getattr(self._local, "db", None)
        if db is None:
            connection = sqlite3.connect(self._path, check_same_thread=False)
            db = self._local.db = Database(connection, execute_plugins=False)
            # A connection is part of a cycle, so it would outlive its thread, and hold two files.
            self._local.lifetime = _Lifetime()
            weakref.finalize(self._local.lifetime, connection.close).atexit = False
            db.execute("PRAGMA busy_timeout = 60000")
            db.execute("PRAGMA synchronous = NORMAL")  # What a crash loses, the log still has.
        return db


def _layout() -> int:
    """Core is indexed too, and only ever grows."""
    return VERSION << 20 | len(core().releases)


def _entity_row(position: int, entity: Entity) -> tuple[object, ...]:
    pin, provable = entity.pin, isinstance(entity.record, Op | Kernel | Reducer | GradientRule)
    needs, files = " ".join(entity.needs), " ".join(entity.files.values())
    return pin, *split_pin(pin), position, entity.digest, provable, needs, files, entity.document


def _as_json(values: Collection[object]) -> str:
    return msgspec.json.encode(list(values)).decode()
