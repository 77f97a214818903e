"""Edits of several files that happen wholly or not at all, however their process ends.

Before the first file changes, their old contents and a note of the edit go to `edits/v1/` in the
home; never to the workspace, since a cloned one could bring a note of its own.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from scellis.entities.blobs import Blob, Content, in_file, mismatch
from scellis.entities.digest_cache import DigestCache
from scellis.entities.digests import digest_of
from scellis.entities.files import remove_abandoned_draft, replace_many, replacing

_NOTE = "note"


class _Change(Struct, array_like=True):
    name: bytes  # A path needn't be UTF-8.
    old: str | None  # a digest, where there was a file
    new: str

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.name))


class _Note(Struct):
    changes: list[_Change]
    folders: list[bytes]  # that the edit makes, the outermost first


@contextmanager
def all_or_none(root: Path, home: Path, files: Mapping[Path, Content]) -> Iterator[None]:
    """The block writes these files of the workspace at `root`, whose folders are made for it.

    If it raises they are put back. If its process dies, `undo_abandoned` does that.
    """
    kept = _kept_in(root, home)
    with _turn(kept):
        _settle(kept)
        try:
            for folder in _prepare(kept, files).folders:
                Path(os.fsdecode(folder)).mkdir()
            yield
        except BaseException:
            _settle(kept, failed=True)
            raise
        _forget(kept)


def undo_abandoned(root: Path, home: Path) -> None:
    """Wait for an edit that is under way, and put back one that was left half done."""
    if os.path.lexists(kept := _kept_in(root, home)):
        with _turn(kept):
            _settle(kept)


def _prepare(kept: Path, files: Mapping[Path, Content]) -> _Note:
    changes = []
    for path, content in files.items():
        new = content.digest if isinstance(content, Blob) else digest_of(content)
        if new != (old := _digest_at(path)):
            changes.append(_Change(os.fsencode(path), old, new))
    folders = {folder for path in files for folder in path.parents}
    note = _Note(changes, sorted(os.fsencode(each) for each in folders if not each.exists()))
    kept.mkdir(0o700)
    copies = {_copy(kept, each.old): _blob(each.path, each.old) for each in changes if each.old}
    replace_many({path: blob.chunks() for path, blob in copies.items()})
    with replacing(kept / _NOTE) as stream:
        stream.write(msgpack.encode(note))
    return note


def _settle(kept: Path, *, failed: bool = False) -> None:
    """An abandoned edit stays if it was finished, or if its files have been worked on since."""
    try:
        note = msgpack.decode((kept / _NOTE).read_bytes(), type=_Note)
    except (FileNotFoundError, DecodeError):
        note = _Note([], [])
    found = [(each, _digest_at(each.path)) for each in note.changes]
    done = [each for each, digest in found if digest == each.new]
    untouched = all(digest in (each.old, each.new) for each, digest in found)
    for each in note.changes:
        remove_abandoned_draft(each.path)
    if failed or (untouched and len(done) < len(found)):
        _undo(kept, done, note.folders)
    _forget(kept)


def _undo(kept: Path, done: list[_Change], folders: list[bytes]) -> None:
    olds = {each.path: _blob(_copy(kept, each.old), each.old) for each in done if each.old}
    replace_many({path: blob.chunks() for path, blob in olds.items()})
    for each in done:
        if not each.old:
            each.path.unlink()
    for folder in reversed(folders):
        with suppress(OSError):  # It holds something else by now.
            Path(os.fsdecode(folder)).rmdir()


def _forget(kept: Path) -> None:
    (kept / _NOTE).unlink(missing_ok=True)  # first, since it needs the copies
    shutil.rmtree(kept, ignore_errors=True)


def _turn(kept: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    kept.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(kept.with_name("lock"))


def _kept_in(root: Path, home: Path) -> Path:
    return home / "edits" / "v1" / hashlib.sha256(os.fsencode(root)).hexdigest()[:32]


def _copy(kept: Path, digest: str) -> Path:
    return kept / digest.removeprefix("sha256:")


def _digest_at(path: Path) -> str | None:
    return DigestCache(None).digest(path) if path.is_file() and not path.is_symlink() else None


def _blob(path: Path, digest: str) -> Blob:
    return in_file(path, digest, mismatch(digest, str(path), "run the command again"))
