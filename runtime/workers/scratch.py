"""The one folder that a worker may write to, and removing those that killed processes left."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from scellis.entities.files import abandoned, claim

_PREFIX = "scellis-scratch-"
_ATTEMPTS = 3  # Until a folder is claimed, another process may take it for abandoned.


class Scratch:
    """Claimed by a lock, which ends with its process however that ends."""

    def __init__(self) -> None:
        self._claims: list[int] = []
        for attempt in range(_ATTEMPTS):
            if attempt:
                self.remove()
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
            if sys.platform == "win32" or self._claim():
                break

    def let_go(self) -> None:
        with suppress(IndexError):
            os.close(self._claims.pop())

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self.let_go()

    def remove_abandoned(self) -> None:
        for path in self.path.parent.glob(f"{_PREFIX}*"):
            with abandoned(path) as is_abandoned:
                if is_abandoned:
                    shutil.rmtree(path, ignore_errors=True)

    def _claim(self) -> bool:
        with suppress(FileNotFoundError):
            self._claims.append(os.open(self.path, os.O_RDONLY))
            return claim(self._claims[0]) and self.path.exists()
        return False
