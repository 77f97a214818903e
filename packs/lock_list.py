"""The locks that have used this machine's store. What they name survives a prune."""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from scellis.entities import limits
from scellis.entities.files import replacing
from scellis.entities.text import read_text

FOLDER = "locks/v1"
_DIGEST = re.compile("sha256:[0-9a-f]{64}")


def note_lock(home: Path, lock: Path) -> None:
    path = os.fsencode(lock)
    note = home / FOLDER / sha256(path).hexdigest()
    with suppress(OSError):  # A read-only home can be used, and can't be pruned.
        if not note.exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            with replacing(note) as stream:
                stream.write(path)


def noted_locks(home: Path) -> list[Path]:
    """Those that exist now. A note outlives its lock, which another branch may bring back."""
    paths = (Path(os.fsdecode(note.read_bytes())) for note in (home / FOLDER).glob("[0-9a-f]*"))
    return sorted(path for path in paths if path.is_file())


def digests_in(lock: Path) -> set[str]:
    """Found without parsing, so a lock in mid-merge or of a newer format keeps its entities."""
    return set(_DIGEST.findall(read_text(lock, str(lock), limits.LOCK_BYTES, "integrity")))
