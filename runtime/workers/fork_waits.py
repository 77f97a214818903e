"""A fork waits while another thread answers a worker, since any answer may import something.

The wait has an end: another library's hook may run first, and hold a lock that the answer needs.
"""

# Their hooks take locks that answers need, and so must run after ours.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from scellis.runtime.workers.forks import no_fork

PATIENCE_SECONDS = 10.0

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
    _changed.wait_for(lambda: _answering <= {threading.get_ident()}, PATIENCE_SECONDS)


def _in_child() -> None:
    _answering.intersection_update([threading.get_ident()])
    no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=no_fork.release, after_in_child=_in_child)
