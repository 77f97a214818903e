"""`vendor`: all that the lock names from registries, with its proofs, inside the workspace."""

from collections.abc import Mapping

from msgspec.structs import asdict, replace

from scellis.dependencies.locking import LockReport, after_merge, lock, plan
from scellis.entities.names import fold_owner, owner_of
from scellis.project.config_edits import configured
from scellis.project.session import Session
from scellis.registry.client.registries import VENDOR_INDEX
from scellis.registry.client.vendor import drop_stale, index_due, write_files
from scellis.registry.protocol.routes import DEFAULT, DEFAULT_URL


class Vendored(LockReport, frozen=True):
    vendored: int  # entities
    files: int  # that they have
    written: int  # of those, because they were absent or damaged
    removed: int  # files that the lock no longer names


def vendor(session: Session) -> Vendored:
    locked = session.options.locked
    session = session if locked else after_merge(session)
    registries, index = session.registries, session.snapshot.root / VENDOR_INDEX
    registries.drop_unsound_vendor()
    if locked:
        report = lock(session)
    else:
        planned = plan(session)
        session, report = planned.session, planned.report
    entries = report.entities.items()
    pins = {pin: each.claim for pin, each in entries if each.source == "registry"}
    contents = registries.export(pins)
    written = write_files(index, contents, registries.open)
    keyed = _with_keys(session, contents.keys).snapshot
    keyed.write(None if locked else report.entities, switch := index_due(index, contents))
    removed = drop_stale(index, contents)
    changed = report.changed or bool(switch or written or removed or keyed.edits)
    report = replace(report, changed=changed, edited=[*keyed.edits], stale_vendor=False)
    files = len(contents.files)
    return Vendored(
        **asdict(report), vendored=len(pins), files=files, written=written, removed=removed
    )


def _with_keys(session: Session, keys: Mapping[str, str]) -> Session:
    """`keys` is by pin. A URL that the file has stays, whatever SCELLIS_REGISTRY says."""
    config = session.snapshot.config
    names = {fold_owner(name): name for name in config.registries}
    by_name = {names.get(fold_owner(owner_of(pin)), DEFAULT): key for pin, key in keys.items()}
    values = {}
    for name, key in sorted(by_name.items()):
        entry, route = config.registries.get(name), config.routes().get(name)
        if entry is None or isinstance(entry, str):
            url = entry or (route.url if route else DEFAULT_URL)
            values["registries", name] = {"url": url, "key": key}
        elif entry.key != key:
            values["registries", name] = {"key": key}
    return configured(session, values)
