"""Streams and events. A stream is a queue with a thread and workers of its own."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Self, TypeVar

from scellis.entities.errors import ScellisError
from scellis.running.selection import Lane, lane

T = TypeVar("T")


class _Result(Future[T]):
    """Knows whether anyone has learnt how it ended, so that an error surfaces once at least."""

    seen = False

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self.seen = True
        return error


class Stream:
    """Work that runs in the order of submission, beside the caller and other streams."""

    def __init__(self) -> None:
        self._lane = Lane()
        self._queue = ThreadPoolExecutor(1, "scellis-stream")
        self._lock = threading.Lock()
        self._last: Future[Any] = _finished()
        self._failed: list[_Result[Any]] = []
        self._closed = False
        self._process = os.getpid()

    def submit(self, work: Callable[..., T], /, *inputs: Any, **named: Any) -> Future[T]:
        """Queue `work(*inputs, **named)` on the current device. A future stands for its result."""
        if not callable(work):
            hint = "pass a loaded entity, `workspace.run` or a function, and then its arguments"
            raise ScellisError.of("input", f"a stream can't call {work!r:.60}", hint)
        result: _Result[T] = _Result()
        self._enqueue(copy_context().run, self._perform, result, work, inputs, named)
        return result

    def wait_event(self, event: "Event") -> None:
        """Hold back later work until the event, as it is recorded now, has happened."""
        if event._moment:
            self._enqueue(event._moment.result)

    def wait_stream(self, other: "Stream") -> None:
        """Hold back later work until all that `other` has been given so far is done."""
        self._enqueue(other._last.result)

    def query(self) -> bool:
        """Whether all that was submitted is done."""
        return self._last.done()

    def synchronize(self) -> None:
        """Wait for all that was submitted, and raise the first error that nobody has seen."""
        self._refuse_own_work()
        self._last.result()
        with self._lock:
            unseen, self._failed = [each for each in self._failed if not each.seen], []
        if unseen:
            unseen[0].result()

    def close(self) -> None:
        """Synchronize, and end the stream's thread and workers."""
        self._refuse_own_work()
        try:
            self.synchronize()
        finally:
            self._abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self._abandon()
        else:
            self.close()

    def _abandon(self) -> None:
        """Cancel the work that is queued, and stop a run that is under way."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._queue.submit(self._lane.close)  # The work under way may yet start a worker.
            self._queue.shutdown(wait=False)
        self._lane.close()

    def _refuse_in_fork(self) -> None:
        if self._process != os.getpid():
            message = "a stream belongs to the process that made it, and this is a fork"
            raise ScellisError.of("input", message, "make a new one")

    def _refuse_own_work(self) -> None:
        self._refuse_in_fork()
        if lane.get() is self._lane:
            raise ScellisError.of("input", "work on a stream can't wait for that stream to finish")

    def _enqueue(self, step: Callable[..., T], *arguments: Any) -> Future[T]:
        self._refuse_in_fork()
        with self._lock:
            if self._closed:
                raise ScellisError.of("input", "the stream is closed", "make a new one")
            self._last = self._queue.submit(step, *arguments)
            return self._last

    def _perform(
        self,
        result: _Result[T],
        work: Callable[..., T],
        inputs: Sequence[Any],
        named: Mapping[str, Any],
    ) -> None:
        if self._closed:
            result.cancel()
        if not result.set_running_or_notify_cancel():
            return
        lane.set(self._lane)
        try:
            value = work(*map(_value, inputs), **{k: _value(v) for k, v in named.items()})
        except BaseException as error:
            with self._lock:
                self._failed.append(result)
            result.set_exception(error)
        else:
            result.set_result(value)


class Event:
    """A point in a stream's order, and the time on the host's clock at which it was reached."""

    def __init__(self) -> None:
        self._moment: Future[float] | None = None

    def record(self, stream: Stream | None = None) -> Self:
        """Happen once the stream's work so far is done; with no stream, now."""
        self._moment = stream._enqueue(time.perf_counter) if stream else _finished()
        return self

    def query(self) -> bool:
        """Whether it has happened. One that was never recorded has nothing to wait for."""
        return self._moment is None or self._moment.done()

    def synchronize(self) -> None:
        if self._moment:
            self._moment.result()

    def elapsed_time(self, end: "Event") -> float:
        """Milliseconds from this event to `end`. It waits for both."""
        if not (self._moment and end._moment):
            raise ScellisError.of("input", "an event has no time yet", "`record` both events first")
        return (end._moment.result() - self._moment.result()) * 1000


def _finished() -> Future[float]:
    now: Future[float] = Future()
    now.set_result(time.perf_counter())
    return now


def _value(given: Any) -> Any:
    return given.result() if isinstance(given, Future) else given
