"""From a workspace to proofs, a signed Pack, the gates and a registry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct, structs

from scellis.authoring.proving import own_closure, receipts_for
from scellis.entities import limits
from scellis.entities.errors import Place, Problem, ScellisError, collecting, refuse_if_any
from scellis.entities.files import replacing
from scellis.entities.loading import least_extent
from scellis.entities.names import pack_name_fault
from scellis.entities.text import decode_text, read_bytes
from scellis.entities.workspace_files import not_plain
from scellis.packs.archive import STATED_LIMITS, read_pack, write_pack
from scellis.packs.gates import content_failures, gate_failure, gate_problems, meta_problems
from scellis.packs.gates_metadata import EXTRA_NAME
from scellis.packs.keys import Key, load_key
from scellis.packs.pack import Pack, build_pack
from scellis.project.config import CONFIG_FILE
from scellis.project.session import Session
from scellis.proofs.receipts import problems_of
from scellis.registry.client.credentials import publishing_key
from scellis.registry.protocol.describe import Published
from scellis.resolver.resolve import Resolution

# What goes wrong on the way to a resolution without being the lock's fault.
_NOT_THE_LOCK = {"failed", "offline", "integrity", "limit", "policy", "forbidden"}


class PackSummary(Struct, frozen=True):
    pack: str
    digest: str
    signer: str
    entities: list[str]
    files: list[tuple[str, int]]  # each name, with its size in bytes
    path: str | None = None


def pack_to_file(session: Session, output: Path | None) -> PackSummary:
    meta = session.snapshot.config.pack
    if pack_name_fault(meta.name) or not meta.version:
        message = "a Pack needs a `name` like ada/activations, and a `version`"
        raise ScellisError.of("record", message, "set them under [pack]", Place(CONFIG_FILE))
    _refuse_oversized(session)
    pack = _build(session, session.resolve_pinned(), load_key(session.options.home, meta.owner))
    refuse_if_any([*problems_of(pack.receipts), *content_failures(pack)])
    if output is None:
        output = session.snapshot.root / "dist" / meta.file_name
        output.parent.mkdir(exist_ok=True)
    with replacing(output) as stream:
        write_pack(pack, stream)
    return _summary(pack, str(output))


def publish(session: Session, file: Path | None) -> Published:
    return session.registries.publish(gated(session, file))


def rehearse(session: Session, file: Path | None) -> PackSummary:
    """Where the registry can be asked, it also finds the conflicts that a publish would meet."""
    pack = gated(session, file)
    if session.options.offline:
        return _summary(pack)
    try:
        found = session.registries.closures({}, list(pack.entities)).releases
        known = session.registries.pack_digest(pack.manifest.pin)
    except ScellisError as error:
        if error.code != "failed":
            raise
        return _summary(pack)
    published = {pin: found[pin].entity.digest for pin in pack.entities.keys() & found.keys()}
    refuse_if_any(pack.conflicts(published, known, session.registries.manifest))
    return _summary(pack)


def gated(session: Session, file: Path | None) -> Pack:
    if file is None:
        return _gated_workspace(session)
    pack = read_pack(session.open(file, str(file)))
    found = session.registries.closures({}, list(pack.manifest.needs))
    refuse_if_any(gate_problems(pack, found.releases.get))
    return pack


def _gated_workspace(session: Session) -> Pack:
    meta, keyless = session.snapshot.config.pack, list[Problem]()

    def owners_key() -> Key:
        if not pack_name_fault(meta.name):
            with collecting(keyless):
                return publishing_key(session.options.home, meta.owner)
        return Key.generate()

    pack, problems = examined(session, owners_key)
    refuse_if_any([*problems, *keyless])
    assert pack
    return pack


def examined(
    session: Session, signer: Callable[[], Key] = Key.generate
) -> tuple[Pack | None, list[Problem]]:
    """The workspace's Pack, unless its pins don't resolve; and what keeps it from a registry.

    Every gate is tried, whatever the others say, so one run shows all that is left to do.
    """
    _refuse_oversized(session)
    request = session.request(unpinned="stale-lock")  # A wrong record is no gate's failure.
    problems = list[Problem]()
    with _lockfile_gate(problems):
        resolution = session.resolve_locked()
    if problems:
        try:
            resolution = session.resolve(request)
        except ScellisError:
            return None, [*problems, *meta_problems(session.snapshot.config.pack)]
    pack = _build(session, resolution, signer())
    nodes = resolution.nodes
    public = {pin for pin, node in nodes.items() if node.origin in ("core", "registry")}
    problems += gate_problems(
        pack, lambda pin: resolution.found.releases[pin] if pin in public else None
    )
    return pack, [*problems, *problems_of(pack.receipts)]


def _refuse_oversized(session: Session) -> None:
    """Before its files are hashed, which takes a second for each GiB."""
    files, size = least_extent(session.snapshot.root, session.options.home)
    STATED_LIMITS.check(files=files, size=size)


def _build(session: Session, resolution: Resolution, key: Key) -> Pack:
    snapshot, closure = session.snapshot, own_closure(session, resolution)
    extras, pins = extras_of(snapshot.root), snapshot.own_pins
    pack = build_pack(snapshot.config.pack, closure, pins, extras, (), key)
    STATED_LIMITS.check_pack(pack)  # before the proofs and the gates, which take long
    return structs.replace(pack, receipts=tuple(receipts_for(session, closure, pins)))


@contextmanager
def _lockfile_gate(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except ScellisError as error:
        if error.code in _NOT_THE_LOCK:
            raise
        problems += [gate_failure("lockfile", problem) for problem in error.problems]


def extras_of(root: Path) -> dict[str, bytes]:
    """The README and the LICENSE, as text with LF and no BOM: every checkout gives one Pack."""
    extras = {}
    for path in sorted(root.iterdir()):
        if EXTRA_NAME.fullmatch(path.name) and not path.is_dir():
            if path.is_symlink() or not path.is_file():
                raise not_plain(path.name)
            extras[path.name] = data = read_bytes(path, path.name, limits.RECORD_BYTES)
            with suppress(ScellisError):  # What isn't UTF-8 counts byte for byte.
                extras[path.name] = decode_text(data, path.name).encode()
    return extras


def _summary(pack: Pack, path: str | None = None) -> PackSummary:
    files = [(name, pack.open(digest).size) for name, digest in sorted(pack.files)]
    return PackSummary(pack.manifest.pin, pack.digest, pack.signer, [*pack.entities], files, path)
