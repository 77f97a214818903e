"""Which device a call uses, and which engine. Both follow the thread or the asyncio task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn
from weakref import WeakKeyDictionary, WeakSet

from scellis.entities.errors import ScellisError
from scellis.runtime.workers.forks import no_fork

if TYPE_CHECKING:
    from scellis.engine.run import Engine

AUTO = "auto"


class Lane:
    """Runs in one lane take turns. Each lane has its own workers, so lanes overlap."""

    def __init__(self) -> None:
        self.engines: WeakSet[Engine] = WeakSet()

    def close(self) -> None:
        with no_fork:
            engines = list(self.engines)
        for engine in engines:
            engine.close()


_MAIN_LANE = Lane()
_device = ContextVar("device", default=AUTO)
lane = ContextVar("lane", default=_MAIN_LANE)


@contextmanager
def device(name: str) -> Iterator[None]:
    """Run and prove on this device in the block, unless a Workspace names its own."""
    if not isinstance(name, str):
        message = f"a device is named by a string, not by {name!r:.60}"
        raise ScellisError.of("input", message, "`scellis devices` lists the names")
    token = _device.set(name)
    try:
        yield
    finally:
        _device.reset(token)


def current_device() -> str:
    """The name that the innermost `scellis.device` block gave, or "auto" outside any."""
    return _device.get()


def device_count() -> int:
    """How many devices answer, not counting the NumPy reference. It never raises."""
    try:
        from scellis.runtime.devices import survey

        return len(survey().profiles)
    except Exception:
        return 0


def selected(named: str) -> str:
    """The device for a call on a Workspace that was given `named`."""
    return _device.get() if named == AUTO else named


class Engines:
    """A workspace's engines: one for each lane and device that it has run on."""

    def __init__(self, named: str, receipts: Path) -> None:
        self._named, self._receipts = named, receipts
        self._lanes: WeakKeyDictionary[Lane, dict[str, Engine]] = WeakKeyDictionary()

    def __reduce__(self) -> NoReturn:
        message = "a Workspace or a loaded entity can't be pickled, since it holds worker processes"
        hint = "pass the folder and the reference, and load it again in the other process"
        raise ScellisError.of("input", message, hint)

    def current(self) -> Engine:
        here, name = lane.get(), selected(self._named)
        if engine := self._lanes.get(here, {}).get(name):
            return engine
        with no_fork:
            from scellis.engine.run import Engine

            engines = self._lanes.setdefault(here, {})
            engine = engines.setdefault(name, Engine(name, receipts=self._receipts))
            here.engines.add(engine)
        return engine

    def close(self) -> None:
        with no_fork:
            engines = [engine for each in self._lanes.values() for engine in each.values()]
            self._lanes.clear()
        for engine in engines:
            engine.close()
