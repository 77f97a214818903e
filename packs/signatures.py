"""Checking many signatures on all cores: libsodium works without the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from threading import Thread
from typing import TypeVar

_WORTH_A_THREAD = 64
_MOST_THREADS = 8  # More would mostly wait for the interpreter's lock.

T = TypeVar("T")


def each_holds(holds: Callable[[T], bool], claims: Sequence[T]) -> list[bool]:
    """`holds` of each claim. One whose check didn't finish counts as false."""
    verdicts = [False] * len(claims)
    waiting = iter(range(len(claims)))

    def work() -> None:
        for at in waiting:
            verdicts[at] = holds(claims[at])

    count = min(os.cpu_count() or 1, _MOST_THREADS, len(claims) // _WORTH_A_THREAD)
    helpers = [Thread(target=work, daemon=True) for _ in range(count - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    return verdicts
