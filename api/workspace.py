"""A workspace: the operations that the CLI and Python programs share."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from scellis.config import find_root
from scellis.entities.errors import ScellisError
from scellis.entities.home import scellis_home
from scellis.entities.records import Mode
from scellis.registry.client import Registries
from scellis.registry.gathering import SyncReport
from scellis.resolver.lockfile import Lock
from scellis.resolver.source import Source
from scellis.snapshot import Snapshot
from scellis.syncing import Syncing

if TYPE_CHECKING:
    from scellis.engine.run import Engine
    from scellis.loaded import Loaded
    from scellis.proofs.receipts import Receipt
    from scellis.publishing import PackSummary, Publisher
    from scellis.registry.client import Published

PathLike = str | os.PathLike[str]


class LockReport(Struct, frozen=True):
    changed: bool  # whether the file was written
    entities: Lock


class Workspace:
    """The workspace that holds `path`. Each call works on its files as they are then.

    `locked` refuses a lock that is missing or would change, and `offline` opens no socket. `allow`
    takes what `--allow` does, and `ask` may put a question about consent to the user.
    """

    def __init__(
        self,
        path: PathLike = ".",
        *,
        locked: bool = False,
        offline: bool = False,
        allow: Iterable[str] = (),
        device: str = "auto",
        mode: Mode = "prod",
        timeout: float | None = None,
        ask: Callable[[str], str | None] | None = None,
    ) -> None:
        if not (start := Path(path).resolve()).exists():
            raise ScellisError.of("input", f"{start} doesn't exist", "name a workspace's folder")
        self.root = find_root(start)
        self._home = scellis_home()
        self._locked, self._offline = locked, offline
        self._allow, self._ask = [allow] if isinstance(allow, str) else list(allow), ask
        self._device, self._mode, self._timeout = device, mode, timeout

    def check(self) -> list[str]:
        """Run the authoring check, and return the pins of the workspace's entities."""
        return self._snapshot().own_pins

    def lock(self, *, check: bool = False) -> LockReport:
        """Derive the edges, pin what is new and write the lock. With `check`, only compare."""
        with self._opened() as (snapshot, registries):
            return self._lock(snapshot, registries, check)

    def sync(self) -> SyncReport:
        """Bring the lock up to date, then fetch and verify all that it names."""
        with self._opened() as (snapshot, registries):
            syncing = Syncing(registries)
            self._lock(snapshot, syncing, check=False)
            return syncing.report

    def load(self, ref: str) -> "Loaded":
        """An entity at its present pins, as a callable."""
        from scellis.engine.consent import Consent
        from scellis.loaded import Loaded

        self._engine.start()  # The worker loads while the pins are resolved.
        with self._opened() as (snapshot, registries):
            pin, closure = snapshot.closure_of(ref, registries, locked=self._locked)
        root = self.root or Path()
        consent = Consent(self._allow, root=root, ask=self._ask, offline=self._offline)
        paths = snapshot.source_paths(closure.nodes)
        return Loaded(self._engine, closure, pin, consent, self._mode, self._timeout, paths)

    def run(self, ref: str, /, attrs: Mapping[str, Any] | None = None, **inputs: Any) -> Any:
        """Run an entity on NumPy arrays. Several outputs come as a dict."""
        return self.load(ref)(attrs=attrs, **inputs)

    def prove(self, ref: str | None = None, *, force: bool = False) -> "list[Receipt]":
        """Prove the workspace's entities, or `ref` and all that it uses; refuse if any fails."""
        with self._publisher() as publisher:
            return publisher.prove(ref, force=force)

    def pack(self, output: PathLike | None = None) -> "PackSummary":
        """Prove, sign and write the workspace's Pack, by default into `dist/`."""
        with self._publisher() as publisher:
            return publisher.pack(None if output is None else Path(output))

    def publish(self, file: PathLike | None = None) -> "Published":
        """Send the workspace's Pack, or a Pack file, through the four gates to its registry."""
        with self._publisher() as publisher:
            return publisher.publish(None if file is None else Path(file))

    def rehearse(self, file: PathLike | None = None) -> "PackSummary":
        """Do all that `publish` does, except sending the Pack."""
        with self._publisher() as publisher:
            return publisher.rehearse(None if file is None else Path(file))

    def close(self) -> None:
        """End the workers now, rather than with this process."""
        if engine := self.__dict__.pop("_engine", None):
            engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _lock(self, snapshot: Snapshot, source: Source, check: bool) -> LockReport:
        if check or self._locked:
            return LockReport(False, snapshot.resolve_locked(source).lock)
        lock = snapshot.resolve_all(source).lock
        if changed := lock != snapshot.lock:
            snapshot.write_lock(lock)
        return LockReport(changed, lock)

    def _snapshot(self) -> Snapshot:
        return Snapshot(self.root, self._home)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Snapshot, Registries]]:
        snapshot = self._snapshot()
        routes = snapshot.config.routes()
        with closing(Registries(routes, self._home, offline=self._offline)) as registries:
            yield snapshot, registries

    @contextmanager
    def _publisher(self) -> "Iterator[Publisher]":
        from scellis.publishing import Publisher

        with self._opened() as (snapshot, registries):
            options = self._home, self._device, self._timeout, self._locked
            yield Publisher(snapshot, registries, *options)

    @cached_property
    def _engine(self) -> "Engine":
        from scellis.engine.run import Engine

        return Engine(self._device, receipts=self._home / "receipts")
