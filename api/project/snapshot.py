"""A workspace's files as they are at one moment, with edits that are not yet written."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from posixpath import join

from scellis.entities import limits
from scellis.entities.blobs import Blob, Content, chunks_of, in_file, mismatch
from scellis.entities.digest_cache import DigestCache
from scellis.entities.draft import Draft, Written
from scellis.entities.errors import ScellisError, refuse_if_any
from scellis.entities.files import replace_many
from scellis.entities.loading import Authored, load_entities
from scellis.entities.names import pack_name_fault
from scellis.entities.schema.struct import Fault
from scellis.entities.text import decode_text, read_bytes, read_text
from scellis.entities.undoing import all_or_none
from scellis.entities.workspace_files import FOLDER
from scellis.project.config import CONFIG_FILE, Config, parse_config
from scellis.resolver.kernel_links import own_kernel_problems
from scellis.resolver.lockfile import LOCK_FILE, Lock, format_lock, parse_lock
from scellis.resolver.merging import sides_of

Edits = Mapping[str, bytes | Path]
"""By a file's name: its new bytes, or the file that it will be a copy of."""


class Snapshot:
    """Without a root there is only core."""

    def __init__(self, root: Path | None, home: Path, edits: Edits | None = None):
        self.folder, self._home = root, home
        self.edits = dict(edits or {})
        self._texts = {k: v for k, v in self.edits.items() if isinstance(v, bytes)}

    @property
    def root(self) -> Path:
        if self.folder is None:
            message = "there is no scellis.toml in this folder or above it"
            raise ScellisError.of("input", message, "change to a workspace, or run `scellis init`")
        return self.folder

    def edited(self, edits: Edits) -> "Snapshot":
        return Snapshot(self.folder, self._home, self.edits | dict(edits)) if edits else self

    def raw(self, name: str) -> bytes:
        """A small file, byte for byte."""
        if name in self._texts:
            return self._texts[name]
        return read_bytes(self.root / name, name, limits.RECORD_BYTES)

    @property
    def config(self) -> Config:
        return self._config[0]

    @property
    def config_file(self) -> Written:
        return self._config[1]

    @cached_property
    def authored(self) -> Authored:
        return load_entities(self.root, self._home, edits=self._texts)

    @property
    def own_pins(self) -> list[str]:
        return [draft.record.pin for draft in self.authored.drafts.values()]

    @cached_property
    def borrowed(self) -> dict[str, Authored]:
        """The entities of each workspace that `[sources]` names by path, by its Pack's pin."""
        paths = {name: each.path for name, each in self.config.sources.items() if each.path}
        return dict(self._borrow(name, path) for name, path in sorted(paths.items()))

    @cached_property
    def drafts(self) -> dict[str, Draft]:
        """The workspace's own and the borrowed ones, by id."""
        drafts = dict(self.authored.drafts) if self.folder else {}
        for other in self.borrowed.values():
            for name, draft in other.drafts.items():
                if (first := drafts.setdefault(name, draft)) is not draft:
                    message = f"{name} is already defined at {first.written.place()}"
                    raise ScellisError.of("conflict", message, "remove one", draft.written.place())
        return drafts

    @cached_property
    def licences(self) -> dict[str | None, str]:
        """By Pack, for the entities that are read from folders; the workspace's own have none."""
        paths = filter(None, (source.path for source in self.config.sources.values()))
        metas = [self.config_at(path).pack for path in paths]
        return {None: self.config.pack.license, **{meta.pin: meta.license for meta in metas}}

    def check(self) -> list[str]:
        """Refuse unless the settings and all entities at hand are sound. Return the own pins."""
        own = self.authored.drafts
        refuse_if_any(own_kernel_problems(self.drafts))
        return [draft.record.pin for name, draft in self.drafts.items() if name in own]

    def read_blob(self, digest: str) -> bytes:
        return self._holder(digest).files.read(digest)

    def open_blob(self, digest: str) -> Blob:
        return self._holder(digest).files.open(digest)

    @cached_property
    def locks(self) -> list[Lock]:
        """No lock, the lock, or both sides of one that has conflict markers."""
        if self.folder is None or not (path := self.folder / LOCK_FILE).exists():
            return []
        text = read_text(path, LOCK_FILE, limits.LOCK_BYTES, "integrity")
        return [parse_lock(side) for side in sides_of(text)]

    def write(self, lock: Lock | None = None, others: Mapping[Path, bytes] | None = None) -> None:
        """Write the edits, the lock that goes with them and `others`: all of them, or none."""
        files = {(self.root / name).resolve(): self._content(name) for name in self.edits}
        if lock is not None and [lock] != self.locks:
            files[self.root / LOCK_FILE] = format_lock(lock).encode()
        files |= others or {}
        is_one_step = len(files) <= 1 and all(path.parent.exists() for path in files)
        with nullcontext() if is_one_step else all_or_none(self.root, self._home, files):
            replace_many({path: chunks_of(content) for path, content in files.items()})

    def config_at(self, path: str) -> Config:
        """The settings of the workspace in another folder."""
        name = join(path, CONFIG_FILE)
        return parse_config(decode_text(self.raw(name), name), name)[0]

    @cached_property
    def _config(self) -> tuple[Config, Written]:
        if self.folder is None:
            return Config(), Written()
        return parse_config(decode_text(self.raw(CONFIG_FILE), CONFIG_FILE))

    def _content(self, name: str) -> Content:
        if isinstance(edit := self.edits[name], bytes):
            return edit
        digest = DigestCache(self._home).digest(edit)
        return in_file(edit, digest, mismatch(digest, str(edit), "run the command again"))

    def _holder(self, digest: str) -> Authored:
        borrowed = (each for each in self.borrowed.values() if each.files.has(digest))
        return next(borrowed, self.authored)

    def _borrow(self, name: str, path: str) -> tuple[str, Authored]:
        meta = self.config_at(path).pack
        if meta.name != name or pack_name_fault(meta.name):
            fault = Fault(("sources", name), f"the Pack at {path} is named {meta.name!r}")
            raise ScellisError(self.config_file.problem(fault))
        return meta.pin, load_entities(self.root, self._home, folder=join(path, FOLDER))
