"""What a fork of the caller's process must not inherit: a lock, a worker, or a step half done."""

import os
import threading
from typing import Protocol
from weakref import WeakSet


class Forkable(Protocol):
    def after_fork(self) -> None:
        """Runs in the child, where no other thread is left to finish what it began."""


# A fork waits for this lock. A child would wait for ever on an import that was half done, and
# would hold open the pipes of a process that was half started.
no_fork = threading.RLock()
_watched: WeakSet[Forkable] = WeakSet()


def tell_of_forks(owner: Forkable) -> None:
    with no_fork:
        _watched.add(owner)


def _in_child() -> None:
    no_fork.release()
    for owner in list(_watched):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_in_child
    )
