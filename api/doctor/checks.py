"""What this machine and this workspace lack, and how to get it. It mends and pins nothing.

A check returns what it found, or refuses as any operation would.
"""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from scellis.doctor import probes
from scellis.entities.errors import Code, Problem, ScellisError, collecting, refuse_if_any
from scellis.packs.store import Store
from scellis.project.session import Session
from scellis.registry.protocol.routes import DEFAULT

_ANY: tuple[Code, ...] = get_args(Code)


class Check(Struct, frozen=True):
    name: str
    state: Literal["ok", "warning", "blocked", "skipped"]
    found: str | None = None
    problems: tuple[Problem, ...] = ()


def checks(session: Session) -> Iterator[Check]:
    """`blocked` is for what stops locking, proving, publishing or running until it is mended."""
    options = session.options
    yield _check("python", probes.python)
    yield (worker := _check("worker", partial(probes.worker, options)))
    yield _check("landlock", probes.landlock, mild=_ANY)
    if worker.problems:
        yield Check("device", "skipped", "it needs the worker")
    else:
        yield _check("device", partial(probes.device, options))
    yield (home := _check("home", partial(_home, options.home)))
    yield _check("store", partial(_store, options.home))
    yield _check("keys", partial(_keys, options.home))
    for name in probes.EXTRAS:
        yield _check(f"extra {name}", partial(probes.extra, name), mild=_ANY)
    if session.snapshot.folder:
        yield _check("workspace", partial(_workspace, session), mild=("stale-lock", "offline"))
    else:
        yield Check("workspace", "skipped", "there is none here; `scellis init` starts one")
    if options.offline or home.problems:
        yield Check("registry", "skipped", "--offline" if options.offline else "it needs the home")
    else:
        yield from _registries(session)


def _check(name: str, look: Callable[[], str], mild: Collection[Code] = ()) -> Check:
    """Problems whose code is `mild` leave the main job possible."""
    problems: list[Problem] = []
    try:
        with collecting(problems):
            return Check(name, "ok", look())
    except ImportError as error:
        problems.append(Problem("failed", str(error), hint=probes.REINSTALL))
    except OSError as error:
        problems.append(Problem("failed", str(error)))
    harmless = all(problem.code in mild for problem in problems)
    return Check(name, "warning" if harmless else "blocked", problems=tuple(problems))


def _home(home: Path) -> str:
    try:
        nearest = next(each for each in (home, *home.parents) if each.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        hint = "mend its permissions, or set SCELLIS_HOME to a folder of yours"
        raise ScellisError.of("failed", f"can't write to {home}: {error.strerror}", hint) from None
    return f"{home} is writable"


def _store(home: Path) -> str:
    with closing(Store(home)) as store:
        store.check()
        rows = [stored for _, _, stored in store.rows()]
        files = {file for each in filter(None, rows) for file in each.release.entity.files.values()}
        held = files - store.absent(files)
        if damaged := rows.count(None) + len(store.unusable(held)):
            hint = "run `scellis sync` where they are used, or `scellis store prune --all`"
            raise ScellisError.of("integrity", f"damaged entities and files: {damaged:,}", hint)
    return f"all is sound: {len(rows):,} entities, {len(held):,} files" if rows else "empty"


def _keys(home: Path) -> str:
    from scellis.packs.keys import local_key

    owners, problems = [], list[Problem]()
    for path in sorted((home / "keys").glob("*.key")):
        with collecting(problems):
            owners.append(local_key(path).owner)
    refuse_if_any(problems)
    return ", ".join(owners) or "none; to publish, run `scellis key new OWNER`"


def _workspace(session: Session) -> str:
    session = Session(session.snapshot, replace(session.options, offline=True), session.cleanup)
    session.snapshot.check()
    try:
        nodes = session.resolve_locked().nodes
        session.reader(nodes, list(nodes))
    except ScellisError as error:
        if error.code != "offline":
            raise
        message = "some of what the lock names is not on this machine"
        raise ScellisError.of("offline", message, "run `scellis sync`") from None
    return f"{session.snapshot.root} is locked and synced"


def _registries(session: Session) -> Iterator[Check]:
    """An outage stops no pinned, synced work, so only a wrong answer blocks."""
    try:
        routes = session.snapshot.config.routes()
    except ScellisError:
        yield Check("registry", "skipped", "it needs a sound scellis.toml")
        return
    outage: tuple[Code, ...] = ("failed",)
    asked = {routes.get(owner): owner for owner in (*routes, DEFAULT)}
    for owner in sorted(asked.values()):
        name = "registry" if owner == DEFAULT else f"registry of {owner}"
        yield _check(name, partial(_registry, session, owner), mild=outage)


def _registry(session: Session, owner: str) -> str:
    from scellis.registry.protocol.wire import Query

    url, _, updater = session.registries.link(owner, "the check")
    return f"{url} answers, with the key {updater.fetch(Query(), fresh=True).key}"
