"""One operation on a workspace: a snapshot, the sources of its entities, and its resolutions."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from msgspec import Struct
from msgspec.structs import replace

from scellis.entities.blobs import Blob, Blobs, open_blob
from scellis.entities.entity import source_name
from scellis.entities.errors import Code, Place, ScellisError, refuse_if_any
from scellis.entities.files import Reopening
from scellis.entities.schema.struct import Fault
from scellis.packs.builtins import core
from scellis.project.snapshot import Edits, Snapshot
from scellis.registry.client.registries import Registries
from scellis.registry.protocol.describe import file_names
from scellis.resolver.closure import Node
from scellis.resolver.graph import reachable
from scellis.resolver.pins import Held, rival_requirements
from scellis.resolver.policy import trust_problems
from scellis.resolver.resolve import Request, Resolution, resolve
from scellis.resolver.source import LOCAL, Source
from scellis.resolver.staleness import presence_problems, stale_problems

if TYPE_CHECKING:
    from scellis.packs.pack import Pack


@dataclass(frozen=True)
class Options:
    home: Path
    locked: bool
    offline: bool
    allow: tuple[str, ...]
    device: str
    timeout: float | None
    ask: Callable[[str], str | None] | None  # puts a question, and returns the answer if any

    @property
    def receipts(self) -> Path:
        return self.home / "receipts"


class Session(Struct, frozen=True, dict=True):
    snapshot: Snapshot
    options: Options
    cleanup: ExitStack
    contested: Mapping[str, set[int]] = {}  # by id: what merged branches gave it in `[requires]`

    def edited(self, edits: Edits) -> "Session":
        return replace(self, snapshot=self.snapshot.edited(edits)) if edits else self

    @cached_property
    def latest(self) -> float | None:
        """The last moment at which a new pin may have been published."""
        return self.snapshot.config.policy.latest(time.time())

    @cached_property
    def registries(self) -> Registries:
        routes, options = self.snapshot.config.routes(), self.options
        registries = Registries(
            routes,
            options.home,
            offline=options.offline,
            before=self.latest,
            workspace=self.snapshot.folder,
        )
        return self.cleanup.enter_context(closing(registries))

    def source(self, rest: Source | None = None) -> Source:
        """The Pack files of `[sources]`, in front of the registries or of `rest`."""
        if not self.pack_files:
            return rest or self.registries
        from scellis.project.pack_files import PackFiles

        return PackFiles(self.pack_files, rest or self.registries, self.held.entries)

    @cached_property
    def pack_files(self) -> "list[Pack]":
        packs = []
        for name, source in sorted(self.snapshot.config.sources.items()):
            if source.file:
                packs.append(pack := self.open_pack(self.snapshot.root / source.file, source.file))
                if pack.manifest.name != name:
                    fault = Fault(("sources", name), f"{source.file} holds {pack.manifest.name}")
                    raise ScellisError(self.snapshot.config_file.problem(fault))
        return packs

    def open_pack(self, path: Path, shown: str) -> "Pack":
        from scellis.project.pack_files import open_pack_file

        return open_pack_file(
            self.open(path, shown), self._real(path, shown), shown, self.options.home
        )

    def open(self, path: Path, shown: str) -> IO[bytes]:
        """It can still be read after the session, as a loaded model's weights are."""
        try:
            return cast("IO[bytes]", Reopening(self._real(path, shown)))
        except OSError as error:
            message = f"can't be read: {error.strerror}"
            raise ScellisError.of("input", message, "check the path", Place(shown)) from None

    def _real(self, path: Path, shown: str) -> Path:
        original = self.snapshot.edits.get(shown)
        return original if isinstance(original, Path) else path

    @cached_property
    def held(self) -> Held:
        """The lock's pins, less those that `[sources]` has since moved to or from a file."""
        held = Held.by(*(sides := self.snapshot.locks))
        rivals = rival_requirements(held, sides, self.snapshot.config.requires)
        filed = {pin for pack in self.pack_files for pin in pack.entities}
        kept = {k: v for k, v in held.entries.items() if (v.source == "file") == (k in filed)}
        return replace(held, entries=kept).contested({**rivals, **self.contested})

    @cached_property
    def required(self) -> dict[str, str]:
        """The id for each reference that `[requires]` makes. An entity at hand stands in."""
        drafts, requires = self.snapshot.drafts, sorted(self.snapshot.config.requires.items())
        return {name if name in drafts else f"{name}@{at}": name for name, at in requires}

    def request(
        self, roots: Collection[str] | None = None, unpinned: Code | None = None
    ) -> Request:
        """By default for all that belongs in the lock. See `Request` for `unpinned`."""
        snapshot = self.snapshot

        def place_of(root: str) -> Place:
            name = self.required.get(root)
            return snapshot.config_file.place(("requires", name)) if name else Place()

        return Request(
            snapshot.drafts,
            snapshot.config.requires,
            self.held,
            [*snapshot.authored.drafts, *self.required] if roots is None else roots,
            place_of,
            unpinned,
            core().newest,
            {name: pack for pack, other in snapshot.borrowed.items() for name in other.drafts},
        )

    def resolve(self, request: Request, rest: Source | None = None) -> Resolution:
        """Resolve, and refuse what the policy forbids."""
        resolution = resolve(request, self.source(rest))
        refuse_if_any(trust_problems(resolution, self.snapshot.config.policy.min_trust))
        return resolution

    def resolve_locked(self, rest: Source | None = None) -> Resolution:
        """All of the lock, but only if it is present and current."""
        request, locks = self.request(unpinned="stale-lock"), self.snapshot.locks
        refuse_if_any(presence_problems(locks))
        resolution = self.resolve(request, rest)
        refuse_if_any(stale_problems(locks[0], resolution.lock))
        return resolution

    def resolve_pinned(self) -> Resolution:
        """The whole workspace as it is now, with no new pin from a registry."""
        if self.options.locked:
            return self.resolve_locked()
        return self.resolve(self.request(unpinned="unresolved"))

    def licence_of(self, resolution: Resolution, pin: str) -> str | None:
        node = resolution.nodes[pin]
        if node.origin in LOCAL:
            return self.snapshot.licences.get(node.pack) or None
        return resolution.found.releases[pin].license

    def reader(self, nodes: Mapping[str, Node], roots: list[str]) -> Blobs:
        """Fetch the missing files of all that the roots need.

        Their code is read and verified now. Other files are when they are used, which may be
        after the session.
        """
        needed = [nodes[pin] for pin in reachable(roots, lambda pin: nodes[pin].entity.needs)]
        published = [node.entity for node in needed if node.origin in ("core", "registry")]
        self.registries.fetch_missing(published)
        names = file_names(published)
        filed = {k for node in needed if node.origin == "file" for k in node.entity.files.values()}
        packs = {k: pack for pack in self.pack_files for k in filed.intersection(pack.blobs)}

        def open_file(digest: str) -> Blob:
            if digest in packs:
                return open_blob(packs[digest].read, digest)
            if digest in names:
                return self.registries.open(digest, names[digest])
            return self.snapshot.open_blob(digest)

        foreign = (node.entity for node in needed if node.origin not in LOCAL)
        code = filter(None, (each.files.get(source_name(each.record) or "") for each in foreign))
        return Blobs(open_file, {digest: open_file(digest).read() for digest in code})
