"""Progress bars on stderr. Only work that lasts gets one, and only then is rich imported."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from scellis.entities.progress import Advance
from scellis.entities.terminal import printable

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 0.4
_FRAME_SECONDS = 0.1


class Bars:
    """`show` is a `Display`. A step only counts; a thread draws, also while one step is long."""

    def __init__(self) -> None:
        self._terminal = sys.stderr  # before it is screened, since bars move the cursor
        self._lock = threading.Lock()
        self._progress: Progress | None = None
        self._users = 0

    @contextmanager
    def show(self, label: str, total: int | None) -> Iterator[Advance]:
        done, ended = 0, threading.Event()

        def advance(steps: int) -> None:
            nonlocal done
            done += steps

        def draw() -> None:
            if not ended.wait(PATIENCE_SECONDS):
                with self._shared() as progress:
                    bar = progress.add_task(printable(label), total=total, completed=done)
                    while not ended.wait(_FRAME_SECONDS):
                        progress.update(bar, completed=done, refresh=True)
                    progress.remove_task(bar)

        (drawer := threading.Thread(target=draw, daemon=True)).start()
        try:
            yield advance
        finally:
            ended.set()
            drawer.join()

    @contextmanager
    def _shared(self) -> "Iterator[Progress]":
        """Tasks that overlap are rows of one display, which is wiped when the last one ends."""
        with self._lock:
            progress = self._progress = self._progress or _started(self._terminal)
            self._users += 1
        try:
            yield progress
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    progress.stop()
                    self._progress = None


def _started(terminal: TextIO) -> "Progress":
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(file=terminal),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bars.start()
    return bars
