"""The audit of a registry's storage. It believes neither the index nor the server.

Objects are written before the batch that names them, and the log is listed before the blobs. So
beside a running server nothing seems missing, though a publish under way can seem unreferenced.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise

import msgspec
from msgspec import Struct

from scellis.entities.blobs import Blob, Blobs, in_memory
from scellis.entities.digests import digest_of
from scellis.entities.entity import open_entity
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.packs.builtins import core
from scellis.packs.manifest import Manifest
from scellis.registry.ledger.copies import check_copy
from scellis.registry.ledger.data import Data
from scellis.registry.ledger.following import Follower
from scellis.registry.ledger.objects import (
    RELAY,
    RELAY_BLOBS,
    RELAY_JOURNAL,
    Batch,
    Objects,
    blob_key,
    digest_in,
    numbers_in,
    unbundle,
)
from scellis.registry.ledger.seals import signs
from scellis.registry.ledger.storage import FolderStorage, Storage
from scellis.registry.protocol.events import EntitiesCopied, Event, PackPublished, decode_event
from scellis.registry.protocol.history import History
from scellis.registry.protocol.merkle import Tree, leaf_hash

_MEND = "copy that object from a backup, or restore the backup to a new place"


class Audit(Struct):
    key: str
    batches: int
    events: int
    objects: int
    unreferenced: list[str]


def fsck(data: Data) -> Audit:
    """Refuses with all the damage that it finds. Only a sound registry gets a new index."""
    key = data.public_key()
    with data.refusing_faults():
        found = audit(data.storage, key)
        if not data.is_backup:  # Nothing serves one, and it may be read-only.
            data.cache.mkdir(parents=True, exist_ok=True)
            Follower(Objects(data.storage), data.index_path, key, afresh=True).index.release()
    return found


def audit(storage: Storage, key: str) -> Audit:
    numbers = numbers_in(storage, "log")
    auditor = _Auditor(storage, key)
    auditor.check_log(numbers)
    unreferenced = auditor.check_other_blobs()
    auditor.check_relay()
    refuse_if_any(auditor.problems)
    if isinstance(storage, FolderStorage):
        unreferenced += sorted(storage.drafts())
    objects = len(numbers) + len(auditor.stored)
    return Audit(key, len(numbers), len(auditor.events), objects, unreferenced)


class _InLostBundleError(Exception):
    pass


class _Auditor:
    def __init__(self, storage: Storage, key: str) -> None:
        self._objects, self._key = Objects(storage), key
        self.problems: list[Problem] = []
        self.stored = set(storage.keys("blobs"))
        self.events: dict[int, Event] = {}
        self._tree: Tree | None = Tree()  # None after a fault, which all later roots would repeat
        self._named: set[str] = set()
        self._bundle_of: dict[str, str] = {}
        self._manifests: list[bytes] = []
        self._bundle = lru_cache(4)(self._open_bundle)
        self._read = Blobs(self._open)
        self._sound: set[str] = set()  # so that many versions of one model cost one reading
        self._lost_bundle = False  # Any blob that isn't found may then be one of its own.

    def check_log(self, numbers: list[int]) -> None:
        for previous, number in pairwise([-1, *numbers]):
            if number > previous + 1:
                self._tree = None
                self._note(f"the batches from log/{previous + 1} to log/{number - 1} are missing")
            tree, self._tree = self._tree, None
            with self._noting():
                if batch := self._objects.batch(number):
                    self._check_root(number, batch, tree)
                    self._check_contents(number, batch)
        if not self.problems:
            with self._noting("the log: "):
                History(self._key, self.events, self._manifests)

    def check_other_blobs(self) -> list[str]:
        """A later publish would rely on one of these, so they too must be intact."""
        others = sorted(self.stored - self._named)
        for key in others:
            with self._noting():
                self._object(digest_in(key)).verify()
        return others

    def check_relay(self) -> None:
        """Nothing signs its journal, but a gap would hide all that follows, holds among it."""
        storage = self._objects.storage
        numbers = numbers_in(storage, RELAY_JOURNAL)
        for previous, number in pairwise([-1, *numbers]):
            key = f"{RELAY_JOURNAL}/{previous + 1}"
            # A listing can miss an entry that is written meanwhile.
            if number > previous + 1 and storage.size(key) is None:
                self._note(f"{key} is missing")
        for key in sorted(storage.keys(RELAY_BLOBS)):
            blob = self._objects.open(digest_in(key), prefix=RELAY)
            if not (blob and blob.is_sound()):
                self._note(f"{key} is damaged")

    def _check_root(self, number: int, batch: Batch, tree: Tree | None) -> None:
        if tree is not None:
            tree.extend(map(leaf_hash, batch.events))
            if signs(batch, tree, self._key):
                self._tree = tree
            else:
                self._note(f"log/{number} is damaged: the key didn't sign these events")

    def _check_contents(self, number: int, batch: Batch) -> None:
        for bundle in batch.bundles:
            known = len(self.problems)
            with self._noting(f"log/{number}: "):
                self._bundle_of |= dict.fromkeys(self._bundle(bundle), bundle)
            self._lost_bundle |= len(self.problems) > known
        for leaf in batch.events:
            with self._noting(f"log/{number}: "):
                event = self.events[len(self.events)] = decode_event(leaf)
                if isinstance(event, PackPublished):
                    self._check_pack(event)
                elif isinstance(event, EntitiesCopied):
                    check_copy(event, self._read)

    def _check_pack(self, event: PackPublished) -> None:
        place = f"{event.pack}: "
        with self._noting(place):
            self._manifests.append(document := self._read(event.manifest))
            manifest = msgspec.json.decode(document, type=Manifest)
            files = {event.receipts, *manifest.extras.values()}
            for digest in manifest.entities.values():
                with self._noting(place):
                    files.update(open_entity(self._read(digest), digest).files.values())
            for digest in sorted(
                each for each in files - self._sound if each not in self._bundle_of
            ):
                with self._noting(place):
                    self._open(digest).verify()
                    self._sound.add(digest)

    def _open(self, digest: str) -> Blob:
        if bundle := self._bundle_of.get(digest):
            return in_memory(self._bundle(bundle)[digest], digest)
        if blob_key(digest) not in self.stored:
            if digest in core().blobs:
                return in_memory(core().blobs[digest], digest)
            if self._lost_bundle:
                raise _InLostBundleError
        return self._object(digest)

    def _open_bundle(self, digest: str) -> dict[str, bytes]:
        blobs = unbundle(self._object(digest).read(), digest)
        return {digest_of(data): data for data in blobs}

    def _object(self, digest: str) -> Blob:
        self._named.add(key := blob_key(digest))
        damaged = ScellisError.of("integrity", f"{key} is damaged")
        if (blob := self._objects.open(digest, lambda _: damaged)) is None:
            raise ScellisError.of("integrity", f"{key} is missing")
        return blob

    def _note(self, message: str) -> None:
        self.problems.append(Problem("integrity", message, hint=_MEND))

    @contextmanager
    def _noting(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except ScellisError as error:
            for problem in error.problems:
                self._note(place + problem.message)
        except _InLostBundleError:
            pass  # The bundle is named already, and is the one object to mend.
        except msgspec.DecodeError as error:
            self._note(f"{place}unreadable: {error}")
