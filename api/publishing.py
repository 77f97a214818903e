"""From a workspace to proofs, a signed Pack, the gates and a registry."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from scellis.config import CONFIG_FILE
from scellis.entities import limits
from scellis.entities.errors import Place, Problem, ScellisError, collecting, refuse_if_any
from scellis.entities.files import replacing
from scellis.entities.names import pack_name_fault
from scellis.entities.records import Kernel, Op
from scellis.entities.text import refuse_past
from scellis.entities.workspace_files import not_plain
from scellis.packs.archive import read_pack, write_pack
from scellis.packs.gates import content_failures, gate_failure, gate_problems, meta_problems
from scellis.packs.gates_metadata import EXTRA_NAME
from scellis.packs.keys import Key, load_key
from scellis.packs.pack import Pack, build_pack
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Receipt, Receipts, problems_of
from scellis.registry.client import Published, Registries
from scellis.resolver.closure import Closure
from scellis.resolver.resolve import Resolution
from scellis.runtime.devices import choose_device
from scellis.snapshot import Snapshot

# What goes wrong on the way to a resolution without being the lock's fault.
_NOT_THE_LOCK = {"failed", "offline", "integrity", "limit", "policy", "forbidden"}


class PackSummary(Struct, frozen=True):
    pack: str
    digest: str
    signer: str
    entities: list[str]
    files: list[tuple[str, int]]  # each name, with its size in bytes
    path: str | None = None


@dataclass(frozen=True)
class Publisher:
    snapshot: Snapshot
    registries: Registries
    home: Path
    device: str
    timeout: float | None
    locked: bool

    def prove(self, ref: str | None, *, force: bool) -> list[Receipt]:
        pins: Collection[str]
        if ref is None:
            closure, pins = self._closure(self._resolution()), self.snapshot.own_pins
        else:
            pin, closure = self.snapshot.closure_of(ref, self.registries, locked=self.locked)
            pins = closure.reachable([pin])
        receipts = self._receipts(closure, pins, force=force)
        refuse_if_any(problems_of(receipts))
        return receipts

    def pack(self, output: Path | None) -> PackSummary:
        meta = self.snapshot.config.pack
        if pack_name_fault(meta.name) or not meta.version:
            message = "a Pack needs a `name` like ada/activations, and a `version`"
            raise ScellisError.of("record", message, "set them under [pack]", Place(CONFIG_FILE))
        pack = self._build(self._resolution(), load_key(self.home, meta.owner))
        refuse_if_any([*problems_of(pack.receipts), *content_failures(pack)])
        if output is None:
            name = f"{meta.name.replace('/', '-')}-{meta.version}.pack"
            output = self.snapshot.root / "dist" / name
            output.parent.mkdir(exist_ok=True)
        with replacing(output) as stream:
            write_pack(pack, stream)
        return _summary(pack, str(output))

    def publish(self, file: Path | None) -> Published:
        with self._gated(file) as pack:
            return self.registries.publish(pack)

    def rehearse(self, file: Path | None) -> PackSummary:
        with self._gated(file) as pack:
            return _summary(pack)

    @contextmanager
    def _gated(self, file: Path | None) -> Iterator[Pack]:
        if file is None:
            yield self._gated_workspace()
            return
        try:
            stream = file.open("rb")
        except OSError as error:
            message = f"can't be read: {error.strerror}"
            hint = "make one with `scellis pack`"
            raise ScellisError.of("input", message, hint, Place(str(file))) from None
        with stream:
            pack = read_pack(stream)
            found = self.registries.closures({}, list(pack.manifest.needs))
            refuse_if_any(gate_problems(pack, found.releases.get))
            yield pack

    def _gated_workspace(self) -> Pack:
        """Every gate is tried, whatever the others say, so one run shows all that is left to do."""
        snapshot, meta = self.snapshot, self.snapshot.config.pack
        snapshot.authored  # noqa: B018 (a wrong record is reported as such, not as a gate)
        problems: list[Problem] = []
        with _lockfile_gate(problems):
            resolution = snapshot.resolve_locked(self.registries)
        if problems:
            try:
                resolution = snapshot.resolve_all(self.registries, "stale-lock")
            except ScellisError:
                raise ScellisError(*problems, *meta_problems(meta)) from None
        key, keyless = Key.generate(), list[Problem]()
        if not pack_name_fault(meta.name):
            with collecting(keyless):
                key = load_key(self.home, meta.owner)
        pack = self._build(resolution, key)
        problems += gate_problems(pack, resolution.found.releases.get)
        refuse_if_any([*problems, *problems_of(pack.receipts), *keyless])
        return pack

    def _resolution(self) -> Resolution:
        if self.locked:
            return self.snapshot.resolve_locked(self.registries)
        return self.snapshot.resolve_all(self.registries, "unresolved")

    def _closure(self, resolution: Resolution) -> Closure:
        """Only what has something to prove needs the files of what it uses."""
        nodes, own = resolution.nodes, self.snapshot.own_pins
        provable = [pin for pin in own if isinstance(nodes[pin].entity.record, Op | Kernel)]
        return Closure(nodes, self.snapshot.reader(nodes, provable, self.registries))

    def _build(self, resolution: Resolution, key: Key) -> Pack:
        closure, pins = self._closure(resolution), self.snapshot.own_pins
        extras = _extras(self.snapshot.root)
        receipts = self._receipts(closure, pins)
        return build_pack(self.snapshot.config.pack, closure, pins, extras, receipts, key)

    def _receipts(
        self, closure: Closure, pins: Collection[str], *, force: bool = False
    ) -> list[Receipt]:
        if not obligations(closure, pins):
            return []
        from scellis.proofs.prover import Prover

        with closing(
            Prover(choose_device(self.device), Receipts(self.home / "receipts"))
        ) as prover:
            return prover.prove(closure, pins, force=force, seconds=self.timeout)


@contextmanager
def _lockfile_gate(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except ScellisError as error:
        if error.code in _NOT_THE_LOCK:
            raise
        problems += [gate_failure("lockfile", problem) for problem in error.problems]


def _extras(root: Path) -> dict[str, bytes]:
    """The README and the LICENSE."""
    extras = {}
    for path in sorted(root.iterdir()):
        if EXTRA_NAME.fullmatch(path.name) and not path.is_dir():
            if path.is_symlink() or not path.is_file():
                raise not_plain(path.name)
            refuse_past(path.stat().st_size, limits.RECORD_BYTES, path.name)
            extras[path.name] = path.read_bytes()
    return extras


def _summary(pack: Pack, path: str | None = None) -> PackSummary:
    files = [(name, len(pack.read(digest))) for name, digest in sorted(pack.files)]
    return PackSummary(pack.manifest.pin, pack.digest, pack.signer, [*pack.entities], files, path)
