"""Backups. A backup is laid out as a registry, with a mark that keeps servers from writing to it.

The log's length is taken first, and each batch is copied after the blobs and in order. So whatever
a server commits meanwhile, and wherever a copy is cut short, it holds a whole, earlier log.
The relay's journal is copied in the same way, and names no release that the copied log lacks.
No object ever changes, not even for a revoked token, so a copy only adds and never deletes.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NoReturn

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.admin.fsck import audit
from scellis.registry.ledger import formats
from scellis.registry.ledger.data import BACKUP_MARK, PROBE, Data, save_key
from scellis.registry.ledger.objects import (
    RELAY,
    RELAY_BLOBS,
    RELAY_JOURNAL,
    Objects,
    digest_in,
    numbers_in,
)
from scellis.registry.ledger.seals import size_after
from scellis.registry.ledger.storage import FolderStorage, Storage

THREADS = 8
_COPIED_APART = {"log", "blobs", "relay", "format", BACKUP_MARK, PROBE}
_FSCK = "run `scellis registry fsck`"


class Copied(Struct):
    key: str
    events: int
    copied: int  # objects
    revoked: int = 0  # tokens and invitations, by a restore


def back_up(registry: Data, backup: Data) -> Copied:
    _refuse_nesting(registry, backup)
    public = registry.public_key()
    with registry.refusing_faults():
        key = _key_to_copy(registry, public, "--key-file")
    with backup.refusing_faults():
        if (version := formats.stored_version(backup.storage)) and not backup.is_backup:
            _refuse_overwriting(backup)
        if not backup.is_backup and _is_occupied(backup):
            message = f"{backup.location} is not empty, and is no backup"
            raise ScellisError.of("conflict", message, "choose an empty place")
        if version and formats.marked_key(backup.storage, version) != public:
            message = f"{backup.location} is the backup of another registry"
            raise ScellisError.of("conflict", message, "choose an empty place")
        if version not in (0, formats.current_version()):
            message = f"{backup.location} is a backup in the older format {version}"
            raise ScellisError.of("conflict", message, "keep it, and choose an empty place")
        _check_continues(registry, backup)
        _place_key(key, backup, "--backup-key-file")
        backup.storage.create(BACKUP_MARK, b"")
        copied = _copy(registry.storage, backup.storage, public)
        formats.mark(backup.storage, formats.current_version(), public)
        audit(backup.storage, public)
        return copied


def restore(backup: Data, registry: Data, *, keep_tokens: bool = False) -> Copied:
    """The format's mark comes last, so no server starts on a half, and a restore can be resumed.

    A backup doesn't know which of its tokens were revoked or spent after it, so they all end.
    """
    _refuse_nesting(backup, registry)
    with backup.refusing_faults():
        version = formats.stored_version(backup.storage) or backup.refuse_absent()
        public = formats.marked_key(backup.storage, version)
        key = _key_to_copy(backup, public, "--backup-key-file")
    with registry.refusing_faults():
        if formats.stored_version(registry.storage) or registry.is_backup:
            _refuse_overwriting(registry)
        _check_continues(backup, registry)
        if version == formats.current_version():
            audit(backup.storage, public)
        _place_key(key, registry, "--key-file")
        copied = _copy(backup.storage, registry.storage, public)
        copied.revoked = 0 if keep_tokens else Grants(registry.storage).revoke_all()
        formats.mark(registry.storage, version, public)
        return copied


def _refuse_nesting(first: Data, second: Data) -> None:
    """A copy inside a storage would be copied again, and its signing key with it."""
    if first.lies_in_storage_of(second) or second.lies_in_storage_of(first):
        message = f"{first.location} and {second.location} lie one inside the other"
        raise ScellisError.of("input", message, "choose a place apart")


def _is_occupied(place: Data) -> bool:
    """A new volume has `lost+found`, and a first backup that was cut short may have its key."""
    if next(place.storage.keys(), None):
        return True
    if not isinstance(place.storage, FolderStorage):
        return False
    key = place.require_key_file().name
    names = (path.name for path in place.cache.glob("*") if not path.match(".*.tmp"))
    return any(name not in ("storage", "lost+found", key) for name in names)


def _key_to_copy(source: Data, public: str, option: str) -> Key | None:
    if source.is_mirror:
        return None
    source.require_key_file(option)
    return source.signing_key(public)


def _place_key(key: Key | None, target: Data, option: str) -> None:
    if key:
        save_key(key, target.require_key_file(option))
        target.signing_key(key.public)  # Refuses if the file held another key.


def _check_continues(source: Data, target: Data) -> None:
    """The last batch's signature stands for all before it, and the last entry's time too."""
    for folder in ("log", RELAY_JOURNAL):
        for number in numbers_in(target.storage, folder)[-1:]:
            if target.storage.get(key := f"{folder}/{number}") != source.storage.get(key):
                message = f"{target.location} has a {key} that {source.location} doesn't have"
                raise ScellisError.of("conflict", message, "keep it, and choose an empty place")


def _refuse_overwriting(target: Data) -> NoReturn:
    message = f"{target.location} holds a registry, which is never overwritten"
    raise ScellisError.of("conflict", message, "choose an empty place")


def _copy(source: Storage, target: Storage, public: str) -> Copied:
    entries = max(numbers_in(source, RELAY_JOURNAL), default=-1) + 1
    batches = max(numbers_in(source, "log"), default=-1) + 1
    if batches:
        source.settle("log")  # A copy must not hold a batch that the source could yet lose.
    offered, held = set(source.keys()), set(target.keys())
    blobs = [key for key in offered - held if key.startswith(("blobs/", RELAY_BLOBS))]
    others = [key for key in offered - held if key.partition("/")[0] not in _COPIED_APART]
    with ThreadPoolExecutor(THREADS) as pool:
        copied = sum(pool.map(partial(_copy_blob, source, target), blobs))
        copied += sum(pool.map(partial(_copy_other, source, target), others))
    for folder, length in (("log", batches), (RELAY_JOURNAL, entries)):
        for key in [f"{folder}/{number}" for number in range(length)]:
            if key in held:
                continue
            if (data := source.get(key)) is None:
                raise ScellisError.of("integrity", f"{key} is missing", _FSCK)
            copied += target.create(key, data)
    last = Objects(target).batch(batches - 1) if batches else None
    return Copied(public, size_after(last, public) if last else 0, copied)


def _copy_blob(source: Storage, target: Storage, key: str) -> bool:
    refusal = ScellisError.of("integrity", f"{key} is damaged, so it was not copied", _FSCK)
    prefix = RELAY if key.startswith(RELAY) else ""
    if (blob := Objects(source).open(digest_in(key), lambda _: refusal, prefix)) is None:
        raise refusal
    return target.create(key, blob)


def _copy_other(source: Storage, target: Storage, key: str) -> bool:
    data = source.get(key)
    return data is not None and target.create(key, data)
