"""A fork waits while another thread answers a worker, since any answer may import something."""

import logging  # noqa: F401 (its hook must run after ours: it takes a lock that imports need)
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from scellis.runtime.workers.forks import no_fork

_answering: set[int] = set()  # threads
_changed = threading.Condition(no_fork)


@contextmanager
def forks_wait(wanted: bool) -> Iterator[None]:
    """Blocks nest, so an answer that waits for another worker lets forks pass meanwhile."""
    before = threading.get_ident() in _answering
    try:
        _mark(wanted)
        yield
    finally:
        _mark(before)


def _mark(answering: bool) -> None:
    if answering != ((thread := threading.get_ident()) in _answering):
        with _changed:
            _answering.symmetric_difference_update([thread])
            _changed.notify_all()


def _before() -> None:
    no_fork.acquire()
    _changed.wait_for(lambda: _answering <= {threading.get_ident()})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )
