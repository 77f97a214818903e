"""Entities that stay loaded for as long as every file that their loading read is unchanged.

A file counts as unchanged while its inode, size and both times are, as in `digest_cache`. A
folder's times show when a name in it comes or goes.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from scellis.entities.digest_cache import SETTLED_SECONDS, flush
from scellis.entities.schema.records import Mode
from scellis.entities.workspace_files import FOLDER as ENTITIES
from scellis.packs.store import FOLDER as STORE
from scellis.project.config import CONFIG_FILE
from scellis.project.session import Session
from scellis.registry.client.known import FOLDER as KNOWN_REGISTRIES
from scellis.resolver.lockfile import LOCK_FILE
from scellis.running.loaded import Loaded, load
from scellis.running.selection import Engines

_Stamp = tuple[int, int, int, int] | None  # the time of the last change comes first

_SECOND = 10**9
_FINE_TICK = _SECOND // 20  # well above a tick of any clock that stamps parts of a second
_KEPT = 256
_VENDOR = "vendor"
_TEXTS = (".yaml", ".yml", ".js", ".ref", ".wgsl", ".toml", ".lock")  # which nobody maps
_IN_HOME = (f"{STORE}/store.sqlite", KNOWN_REGISTRIES)  # where a yank or a new key is learnt


class _Seen(NamedTuple):
    registry: str | None
    paths: list[str]
    stamps: list[_Stamp]
    loaded: dict[str, Loaded]

    def holds(self) -> bool:
        return self.registry == _registry() and self.stamps == list(map(_stamp, self.paths))


class Reloader:
    def __init__(self, engines: Engines, mode: Mode) -> None:
        self._engines, self._mode = engines, mode
        self._seen: _Seen | None = None

    def load(self, ref: str, opening: Callable[[], AbstractContextManager[Session]]) -> Loaded:
        seen = self._seen if self._seen and self._seen.holds() else None
        if seen and (loaded := seen.loaded.get(ref)):
            return loaded
        self._engines.current().start()  # The worker loads while the pins are resolved.
        started = time.time_ns()
        with opening() as session:
            if seen is None or len(seen.loaded) >= _KEPT:
                self._seen = seen = _look(session, started)
            loaded = load(session, ref, self._engines, self._mode)
        # Consent also depends on approvals, on links and on the working folder.
        if seen and not loaded.has_effects:
            seen.loaded[ref] = loaded
        return loaded


def _look(session: Session, started: int) -> _Seen | None:
    """None if a change might leave a file's stamp as it is, as one soon after the last can."""
    if os.name != "posix":
        return None  # Windows doesn't tell the time of the last change.
    paths = [path for top in _read_by(session) for path in _under(os.fspath(top))]
    for path in paths:
        if not path.endswith(_TEXTS) and Path(path).is_file() and not flush(path):
            return None
    if root := session.snapshot.folder:
        paths += _under(os.fspath(root / _VENDOR))
    paths += [os.fspath(session.options.home / name) for name in _IN_HOME]
    stamps = list(map(_stamp, paths))
    settled = all(stamp[0] + _tick(stamp[0]) < started for stamp in stamps if stamp)
    return _Seen(_registry(), paths, stamps, {}) if settled else None


def _read_by(session: Session) -> Iterator[Path]:
    if root := session.snapshot.folder:
        yield from (root / name for name in (CONFIG_FILE, LOCK_FILE, ENTITIES))
        for source in session.snapshot.config.sources.values():
            if source.file:
                yield root / source.file
            if source.path:
                yield from (root / source.path / name for name in (CONFIG_FILE, ENTITIES))


def _under(top: str) -> list[str]:
    paths, folders = [top], [top]
    for folder in folders:
        with suppress(OSError):  # It is a file, or absent.
            for entry in os.scandir(folder):
                paths.append(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return paths


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size


def _tick(moment: int) -> int:
    return _FINE_TICK if moment % _SECOND else SETTLED_SECONDS * _SECOND


def _registry() -> str | None:
    return os.environ.get("SCELLIS_REGISTRY")
