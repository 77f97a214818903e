"""A workspace: the operations that the CLI and Python programs share.

Each method opens a session and hands it to the module that does the work, which is imported only
then, so that a light command pays for nothing else.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from scellis.arguments import checking_arguments
from scellis.dependencies import locking
from scellis.entities.errors import ScellisError
from scellis.entities.home import scellis_home
from scellis.entities.undoing import undo_abandoned
from scellis.project.config import find_root
from scellis.project.session import Options, Session
from scellis.project.snapshot import Snapshot
from scellis.running.selection import Engines, selected

if TYPE_CHECKING:
    from scellis.authoring.bumping import BumpReport
    from scellis.authoring.forking import Forked
    from scellis.authoring.owner_keys import OwnerKeys
    from scellis.authoring.proving import Suite
    from scellis.authoring.publishing import PackSummary
    from scellis.authoring.scaffolding import Created
    from scellis.authoring.yanking import Yanked
    from scellis.dependencies.auditing import Audit
    from scellis.dependencies.inspecting import Graph, Info, Why
    from scellis.dependencies.syncing import Synced
    from scellis.dependencies.upgrading import Outdated, UpgradeReport
    from scellis.dependencies.vendoring import Vendored
    from scellis.entities.schema.records import Mode
    from scellis.entities.trust import Effect
    from scellis.project.approvals import Standing
    from scellis.proofs.cases.picking import Pick
    from scellis.proofs.receipts import Receipt
    from scellis.registry.protocol.describe import Published
    from scellis.registry.protocol.listings import Page
    from scellis.running.benching import Bench
    from scellis.running.capabilities import Devices
    from scellis.running.loaded import Loaded
    from scellis.running.reloading import Reloader
    from scellis.running.remote import Remote
    from scellis.subscribing.relaying import Relay
    from scellis.training.trainer import Trained

PathLike = str | os.PathLike[str]


@checking_arguments
class Workspace:
    """The workspace that holds `path`. Each call works on its files as they are then.

    `locked` refuses a lock that is missing or would change, and `offline` opens no socket. `allow`
    takes what `--allow` does, and `ask` may put a question to the user and return their answer.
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
        allowed = (allow,) if isinstance(allow, str) else tuple(allow)
        self._options = Options(scellis_home(), locked, offline, allowed, device, timeout, ask)
        self._mode = mode
        self._engines = Engines(device, self._options.receipts)

    def new(self, taxonomy: str, name: str) -> Created:
        """Write a working skeleton of an entity."""
        from scellis.authoring.scaffolding import new

        with self.session() as session:
            return new(session, taxonomy, name)

    def fork(self, ref: str, name: str | None = None) -> Forked:
        """Copy any entity into the workspace under your own name, with its origin recorded."""
        from scellis.authoring.forking import fork

        with self.session() as session:
            return fork(session, ref, name)

    def check(self) -> list[str]:
        """Run the authoring check, and return the pins of the workspace's entities."""
        with self.session() as session:
            return session.snapshot.check()

    def lock(self, *, check: bool = False) -> locking.LockReport:
        """Derive the edges, pin what is new and write the lock. With `check`, only compare."""
        with self.session() as session:
            return locking.lock(session, check=check)

    def sync(self) -> Synced:
        """Bring the lock up to date, then fetch and verify all that it names."""
        from scellis.dependencies.syncing import sync

        with self.session() as session:
            return sync(session)

    def vendor(self) -> Vendored:
        """Copy all that the lock names, with its signatures and proofs, into `vendor/`."""
        from scellis.dependencies.vendoring import vendor

        with self.session() as session:
            return vendor(session)

    def add(
        self, *refs: str, file: PathLike | None = None, path: PathLike | None = None
    ) -> locking.LockReport:
        """Require entities, or take a Pack from a file or from another workspace; then lock."""
        from scellis.dependencies.requiring import add

        with self.session() as session:
            return add(session, refs, _path(file), _path(path))

    def remove(self, *names: str) -> locking.LockReport:
        """Undo `add`, for entities or for Packs; then lock."""
        from scellis.dependencies.requiring import remove

        with self.session() as session:
            return remove(session, names)

    def upgrade(
        self,
        *refs: str,
        rewrite: bool = False,
        dry_run: bool = False,
        yes: bool = False,
    ) -> UpgradeReport:
        """Move all pins, or those of `refs`, to the newest versions and present tiers."""
        from scellis.dependencies.upgrading import upgrade

        with self.session() as session:
            return upgrade(session, refs, rewrite=rewrite, dry_run=dry_run, yes=yes)

    def outdated(self) -> list[Outdated]:
        """The pins that are yanked or have a newer version."""
        from scellis.dependencies.upgrading import outdated

        with self.session() as session:
            return outdated(session)

    def tree(self, ref: str | None = None, *, invert: bool = False) -> Graph:
        """What the workspace, or one entity, uses; or with `invert`, what uses it."""
        from scellis.dependencies.inspecting import tree

        with self.session() as session:
            return tree(session, ref, invert=invert)

    def why(self, ref: str | None = None, *, effect: Effect | None = None) -> Why:
        """The chains that bring an entity or an effect into the workspace."""
        from scellis.dependencies.inspecting import why

        with self.session() as session:
            return why(session, ref, effect)

    def info(self, ref: str) -> Info:
        """Describe an entity: the workspace's, a pinned one, or a registry's."""
        from scellis.dependencies.inspecting import info

        with self.session() as session:
            return info(session, ref)

    def search(self, text: str = "", *, registry: str | None = None, **options: object) -> Page:
        """One page of a registry's entities. `options` are the filters, `limit` and `cursor`."""
        from scellis.dependencies.searching import search

        with self.session() as session:
            return search(session, registry, {"q": text, **options})

    def dependants(self, ref: str, *, registry: str | None = None, **paging: object) -> Page:
        """One page of the published entities that use this one directly."""
        from scellis.dependencies.searching import dependants

        with self.session() as session:
            return dependants(session, registry, ref, paging)

    def audit(self) -> Audit:
        """Yanks, policy, consent and receipts, for the whole closure."""
        from scellis.dependencies.auditing import audit

        with self.session() as session:
            return audit(session)

    def sbom(self) -> dict[str, Any]:
        """The closure as a CycloneDX document."""
        from scellis.dependencies.sbom import sbom

        with self.session() as session:
            return sbom(session)

    def approve(self) -> Standing:
        """Let `[policy.allow]` count as it stands now, and return it."""
        from scellis.project.approvals import approve

        with self.session() as session:
            return approve(session)

    def load(self, ref: str) -> Loaded:
        """An entity at its present pins, as a callable."""
        return self._reloader.load(ref, self.session)

    def load_remote(self, ref: str) -> Remote:
        """An entity at its present pin, which its registry runs."""
        from scellis.running.remote import load_remote

        with self.session() as session:
            return load_remote(session, ref, self._mode)

    def run(self, ref: str, /, attrs: Mapping[str, Any] | None = None, **inputs: Any) -> Any:
        """Run an entity on NumPy arrays. Several outputs come as a dict."""
        return self.load(ref)(attrs=attrs, **inputs)

    def grad(
        self, ref: str, /, attrs: Mapping[str, Any] | None = None, **inputs: Any
    ) -> dict[str, Any]:
        """The gradient of the outputs' sum by each float input, under that input's name."""
        return self.load(ref).grad(attrs=attrs, **inputs)

    def bench(
        self,
        ref: str,
        inputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        *,
        sizes: Mapping[str, int] | None = None,
        dtype: str | None = None,
    ) -> Bench:
        """Time a block, or each kernel of an op. Inputs that are left out are made up."""
        from scellis.running.benching import bench

        with self.session() as session:
            return bench(session, ref, self._mode, inputs or {}, attrs or {}, sizes or {}, dtype)

    def train(
        self,
        recipe: str,
        *,
        clients: int | None = None,
        output: PathLike | None = None,
        plot: PathLike | None = None,
    ) -> Trained:
        """Run a recipe at its pins. `output` gets the weights, and `plot` the losses."""
        self._engines.current().start()
        from scellis.training.trainer import train

        with self.session() as session:
            files = _path(output), _path(plot)
            return train(session, recipe, self._engines, self._mode, clients, *files)

    def prove(self, ref: str | None = None, *, force: bool = False) -> list[Receipt]:
        """Prove the workspace's entities, or `ref` and all that it uses; refuse if any fails."""
        from scellis.authoring.proving import prove

        with self.session() as session:
            return prove(session, ref, force=force)

    def suite(self, ref: str | None = None, pick: Pick | None = None) -> Suite:
        """What `prove` would prove, to be listed, compiled or run case by case."""
        from scellis.authoring.proving import suite_of

        with self.session() as session:
            return suite_of(session, ref, pick)

    def devices(self) -> Devices:
        """This machine's devices, and what its receipts say of each op on them."""
        from scellis.running.capabilities import devices

        with self.session() as session:
            return devices(session)

    def bump(self, *, dry_run: bool = False) -> BumpReport:
        """Raise the version of all that changed since it was published, and lock."""
        from scellis.authoring.bumping import bump

        with self.session() as session:
            return bump(session, dry_run=dry_run)

    def pack(self, output: PathLike | None = None) -> PackSummary:
        """Prove, sign and write the workspace's Pack, by default into `dist/`."""
        from scellis.authoring.publishing import pack_to_file
        from scellis.project.destinations import check_destination

        if output is not None:
            check_destination(Path(output), self.root)
        with self.session() as session:
            return pack_to_file(session, _path(output))

    def publish(self, file: PathLike | None = None) -> Published:
        """Send the workspace's Pack, or a Pack file, through the four gates to its registry."""
        from scellis.authoring.publishing import publish

        with self.session() as session:
            return publish(session, _path(file))

    def rehearse(self, file: PathLike | None = None) -> PackSummary:
        """Do all that `publish` does, except sending the Pack."""
        from scellis.authoring.publishing import rehearse

        with self.session() as session:
            return rehearse(session, _path(file))

    def yank(self, ref: str, *, reason: str = "", undo: bool = False) -> Yanked:
        """Keep a published entity or Pack out of new locks, or let it in again."""
        from scellis.authoring.yanking import yank

        with self.session() as session:
            return yank(session, ref, reason, undo=undo)

    def keys(self, owner: str) -> OwnerKeys:
        """Who signs for an owner in its registry, and the ways to change that."""
        from scellis.authoring.owner_keys import OwnerKeys

        return OwnerKeys(owner, self.session)

    def relay(self) -> Relay:
        """Candidates, a release's checks, and a subscriber's work on them."""
        from scellis.subscribing.relaying import Relay

        return Relay(self.session)

    def close(self) -> None:
        """End the workers now, rather than with this process."""
        self._engines.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _reloader(self) -> Reloader:
        from scellis.running.reloading import Reloader

        return Reloader(self._engines, self._mode)

    @contextmanager
    def session(self) -> Iterator[Session]:
        """One operation's view of the files and of the sources, for tools built on Scellis."""
        options = replace(self._options, device=selected(self._options.device))
        if self.root:
            undo_abandoned(self.root, options.home)
        with ExitStack() as cleanup:
            yield Session(Snapshot(self.root, options.home), options, cleanup)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)
