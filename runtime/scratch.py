"""The one folder that a worker may write to, and removing those that killed processes left."""

import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_PREFIX = "scellis-scratch-"
_YOUNG_SECONDS = 60  # A folder is made a moment before it is claimed.


class Scratch:
    """Claimed by a lock, which ends with its process however that ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._claims = _claimed(self.path)

    def let_go(self) -> None:
        with suppress(IndexError):
            os.close(self._claims.pop())

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self.let_go()

    def remove_abandoned(self) -> None:
        for path in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if time.time() - path.lstat().st_mtime > _YOUNG_SECONDS:
                    for claim in _claimed(path):
                        shutil.rmtree(path, ignore_errors=True)
                        os.close(claim)


def _claimed(folder: Path) -> list[int]:
    """The descriptor that holds the lock; none if another has it, or there are no such locks."""
    if sys.platform == "win32":
        return []
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return []
    return [descriptor]
