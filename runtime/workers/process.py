"""The supervisor of a killable worker. Authored code runs there, never in the caller.

A worker is a module that ends with `serving.serve(handlers)`. It starts on the first call, and
again on the call after one that killed it.
"""

import math
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.runtime.workers.child import Child
from scellis.runtime.workers.fork_waits import forks_wait
from scellis.runtime.workers.forks import no_fork, tell_of_forks
from scellis.runtime.workers.serving import Handler, refusal
from scellis.runtime.workers.wire import Oversized

_outer_deadline = ContextVar("deadline", default=math.inf)


class _OutOfTime(Exception):
    """No ScellisError, so that a proof doesn't take its caller's impatience for a failure."""


class NeverBegun(ScellisError):
    """The worker died before it took the call, so making the call again repeats nothing."""


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Bound all the workers' calls in the block, together, on top of their own limits."""
    token = _outer_deadline.set(math.inf if seconds is None else time.monotonic() + seconds)
    try:
        yield
    except _OutOfTime:
        raise _too_slow(seconds or 0) from None
    finally:
        _outer_deadline.reset(token)


class Worker:
    """Serves one call at a time; calls from several threads wait their turn."""

    def __init__(self, module: str, defaults: Mapping[str, str] | None = None) -> None:
        """`defaults` are environment variables, for those that the user hasn't set."""
        self._module, self._defaults = module, dict(defaults or {})
        self._child: Child | None = None
        self._stop: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        tell_of_forks(self)

    def after_fork(self) -> None:
        """The process belongs to the parent, so the next call starts another."""
        self._lock = threading.Lock()
        if self._child:
            self._child.hang_up()
        self.close()

    @property
    def running(self) -> bool:
        """False if the next call starts a fresh process, which remembers nothing."""
        return self._child is not None and self._child.usable

    @property
    def seconds_left(self) -> float:
        """For a callback that may block: how long the present call has."""
        return self._child.deadline - time.monotonic() if self._child else 0

    def start(self) -> Child:
        """Start the process if need be, without waiting for it to be ready."""
        if self._child is None or not self._child.usable:
            self.close()
            try:
                with no_fork:
                    self._child = Child(self._module, self._defaults)
            except OSError as error:
                raise ScellisError.of("failed", f"the worker can't start: {error}") from None
            self._stop = weakref.finalize(self, self._child.stop)
        return self._child

    def close(self) -> None:
        self._child = None
        self._stop()

    def call(
        self,
        method: str,
        payload: object = None,
        *,
        seconds: float,
        memory: int,
        callbacks: Mapping[str, Handler] | None = None,
        untimed: Collection[str] = (),
    ) -> Any:
        """Run a handler. Past `seconds` or `memory` (bytes) it is `limit`; a crash is `failed`.

        The handler reaches `callbacks` by `serving.ask`. Time in those named `untimed` is free.
        """
        with forks_wait(False), self._lock:
            child = self.start()
            outer, begun = _outer_deadline.get(), False
            try:
                child.watch(min(time.monotonic() + seconds, outer), memory)
                child.channel.send(method, payload)
                child.channel.wait_for_signal()
                begun = True
                kind, answer = _converse(child, {} if callbacks is None else callbacks, untimed)
            except BaseException as error:
                try:
                    raise _explained(error, child, seconds, memory, begun) from error.__cause__
                finally:
                    self.close()
            child.rest()
        if kind == "refused":
            raise refusal(answer)
        return answer


def _converse(child: Child, callbacks: Mapping[str, Handler], untimed: Collection[str]) -> Any:
    while True:
        kind, content = child.channel.receive(child.memory)
        if kind != "ask":
            return kind, content
        name, payload = content
        try:
            with forks_wait(True), _clock_stopped(child, name in untimed):
                reply = "done", callbacks[name](payload)
        except ScellisError as error:
            reply = "refused", error.problems
        child.channel.send(*reply)


@contextmanager
def _clock_stopped(child: Child, stopped: bool) -> Iterator[None]:
    if not stopped:
        yield
        return
    outer, left = _outer_deadline.get(), child.deadline - time.monotonic()
    child.deadline = outer
    try:
        yield
    finally:
        child.deadline = min(time.monotonic() + left, outer)


def _explained(
    error: BaseException, child: Child, seconds: float, memory: int, begun: bool
) -> BaseException:
    if child.stopped and isinstance(error, Exception):
        return ScellisError.of("failed", "the worker was closed during the call")
    if not isinstance(error, EOFError | BrokenPipeError | Oversized):
        return error
    if child.passed == "time":
        return _OutOfTime() if time.monotonic() > _outer_deadline.get() else _too_slow(seconds)
    if child.passed == "memory" or isinstance(error, Oversized):
        message = f"stopped at the memory limit of {memory // MIB:,} MiB"
        return ScellisError.of("limit", message, "work on smaller tensors")
    kind = ScellisError if begun else NeverBegun
    return kind.of("failed", f"the worker crashed ({child.last_words()})")


def _too_slow(seconds: float) -> ScellisError:
    hint = "look for an endless loop, or allow more time with --timeout"
    return ScellisError.of("limit", f"stopped at the time limit of {seconds:g} s", hint)
