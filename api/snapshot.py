"""A workspace's files as they are at one moment, and the resolutions that they lead to."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from scellis.config import Config, read_config
from scellis.entities import limits
from scellis.entities.draft import Draft, Written
from scellis.entities.entity import ReadBlob, source_name
from scellis.entities.errors import Code, Place, ScellisError, refuse_if_any
from scellis.entities.files import replacing
from scellis.entities.loading import Authored, load_entities
from scellis.entities.names import parse_ref
from scellis.entities.records import Kernel, Record
from scellis.entities.text import read_text
from scellis.packs.builtins import core
from scellis.registry.client import Registries
from scellis.registry.describe import file_names
from scellis.resolver.changes import stale_problems, understatement_problems
from scellis.resolver.closure import Closure, Node
from scellis.resolver.graph import reachable
from scellis.resolver.lockfile import LOCK_FILE, Lock, format_lock, parse_lock
from scellis.resolver.pins import Held
from scellis.resolver.policy import trust_problems
from scellis.resolver.resolve import Request, Resolution, resolve
from scellis.resolver.source import Source


class Snapshot:
    """Without a root there is only core."""

    def __init__(self, root: Path | None, home: Path) -> None:
        self._root = root
        self._home = home
        self.config, self._config_file = read_config(root) if root else (Config(), Written())

    @property
    def root(self) -> Path:
        if self._root is None:
            message = "there is no scellis.toml in this folder or above it"
            raise ScellisError.of("input", message, "change to a workspace, or create that file")
        return self._root

    @cached_property
    def authored(self) -> Authored:
        return load_entities(self.root, self._home)

    @property
    def drafts(self) -> dict[str, Draft]:
        return self.authored.drafts if self._root else {}

    @property
    def own_pins(self) -> list[str]:
        return [draft.record.pin for draft in self.authored.drafts.values()]

    @cached_property
    def lock(self) -> Lock | None:
        if self._root is None or not (path := self._root / LOCK_FILE).exists():
            return None
        return parse_lock(read_text(path, LOCK_FILE, limits.LOCK_BYTES, "integrity"))

    @cached_property
    def held(self) -> Held:
        return Held.by(self.lock or {})

    def resolve_all(self, source: Source, unpinned: Code | None = None) -> Resolution:
        """All that belongs in the lock. See `Request` for `unpinned`."""
        return self._resolve([*self.authored.drafts, *self._required], source, unpinned)

    def resolve_locked(self, source: Source) -> Resolution:
        """The same, but only if the lock is present and says exactly that."""
        if self.lock is None:
            message = f"{self.root / LOCK_FILE} is missing"
            raise ScellisError.of("stale-lock", message, "run `scellis lock`", Place(LOCK_FILE))
        resolution = self.resolve_all(source, "stale-lock")
        refuse_if_any(stale_problems(self.lock, resolution.lock))
        return resolution

    def closure_of(
        self, ref: str, registries: Registries, *, locked: bool = False
    ) -> tuple[str, Closure]:
        """The pin that `ref` means, with what it needs and the kernels that may stand in."""
        if locked:
            self.resolve_locked(registries)
        ref = self._meaning(ref)
        own = [draft.record.pin for draft in self.drafts.values() if _overrides(draft.record)]
        installed = [pin for pin in self._required if pin in self.held.entries]
        resolution = self._resolve([ref, *own, *installed], registries, "unresolved")
        nodes, pin = resolution.nodes, resolution.roots[ref]
        refuse_if_any(understatement_problems(self.lock or {}, nodes))
        overrides = own + [each for each in installed if _overrides(nodes[each].entity.record)]
        read = self.reader(nodes, [pin, *overrides], registries)
        return pin, Closure(nodes, read, tuple(overrides))

    def reader(self, nodes: Mapping[str, Node], roots: list[str], source: Registries) -> ReadBlob:
        """Fetch the missing files of all that the roots need, and verify them before use."""
        needed = [nodes[pin] for pin in reachable(roots, lambda pin: nodes[pin].entity.needs)]
        published = [node.entity for node in needed if node.origin != "workspace"]
        source.fetch_missing(published)
        blobs = {each: source.read(each, name) for each, name in file_names(published).items()}
        return lambda digest: blobs[digest] if digest in blobs else self.authored.files.read(digest)

    def source_paths(self, nodes: Mapping[str, Node]) -> dict[str, str]:
        """Where the workspace keeps each source file whose bare name only one entity has."""
        records = [node.entity.record for node in nodes.values()]
        names = Counter(map(source_name, records))
        return {
            name: draft.written.beside(name)
            for draft in self.drafts.values()
            if (name := source_name(draft.record))
            and draft.record.pin in nodes
            and names[name] == 1
        }

    def write_lock(self, lock: Lock) -> None:
        with replacing(self.root / LOCK_FILE) as stream:
            stream.write(format_lock(lock).encode())

    @cached_property
    def _required(self) -> dict[str, str]:
        return {f"{name}@{version}": name for name, version in sorted(self.config.requires.items())}

    def _meaning(self, text: str) -> str:
        """A versionless reference that only a dependency uses means its highest locked version."""
        name, version = parse_ref(text)
        if version or any(name in each for each in (self.drafts, self.held.versions)):
            return text
        locked = [entry.version for entry in self.held.entries.values() if entry.id == name]
        return f"{name}@{max(locked)}" if locked and name not in self.config.requires else text

    def _resolve(self, roots: list[str], source: Source, unpinned: Code | None) -> Resolution:
        def place_of(root: str) -> Place:
            name = self._required.get(root)
            return self._config_file.place(("requires", name)) if name else Place()

        requires, builtins = self.config.requires, core().newest
        request = Request(self.drafts, requires, self.held, roots, place_of, unpinned, builtins)
        resolution = resolve(request, source)
        refuse_if_any(trust_problems(resolution, self.config.policy.min_trust))
        return resolution


def _overrides(record: Record) -> bool:
    return isinstance(record, Kernel) and record.implements is not None
