"""`registry mirror`: a verified copy of a registry, made from its URL alone."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct

from scellis.entities.blobs import Blob, Blobs
from scellis.entities.entity import open_entity
from scellis.entities.errors import ScellisError
from scellis.packs.manifest import Manifest
from scellis.registry.client.downloads import Expected, Spool, files_of
from scellis.registry.client.known import Head, KnownRegistries
from scellis.registry.client.tokens import Tokens
from scellis.registry.client.transport import Transport
from scellis.registry.client.updater import Updater
from scellis.registry.ledger.copies import check_copy
from scellis.registry.ledger.data import Data
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol import wire
from scellis.registry.protocol.events import EntitiesCopied, Event, PackPublished, decode_event
from scellis.registry.protocol.history import History, refuse
from scellis.registry.protocol.routes import Route, normal_url
from scellis.registry.protocol.verifier import copy_events, decode_part

_BLOBS_AT_ONCE = 10_000
_OTHER_LOG = "a mirror follows one log: if its operator confirms the change, mirror to a new place"


class Mirrored(Struct, frozen=True):
    url: str
    key: str
    size: int  # of the log
    events: int  # that this run added
    files: int  # that this run fetched, documents and manifests among them


def mirror(url: str, data: Data, home: Path, key: str | None = None) -> Mirrored:
    """Nothing is visible before the last step, which commits the new events as one batch."""
    url = normal_url(url)
    with (
        data.refusing_faults(),
        closing(Transport(Tokens(home))) as transport,
        tempfile.TemporaryDirectory(prefix="scellis-mirror-") as folder,
    ):
        held = data.public_key() if data.is_mirror and data.storage.size("log/0") else None
        # The source may be a mirror itself. Its log is compared with ours, not with the home's.
        route = Route(url, key or held or KnownRegistries(home).key(url), mirror=True)
        updater = Updater(route, transport, KnownRegistries(Path(folder)), {}, hint=_OTHER_LOG)
        origin = route.key or updater.fetch(wire.Query()).key
        with closing(data.read_only_log(create_for=origin)) as log:
            return _update(log, updater, url, Path(folder))


def _update(log: Log, updater: Updater, url: str, folder: Path) -> Mirrored:
    view = log.view()
    if view.size:
        updater.expect(Head(view.size, log.tree.root(view.size)))
    fetched = updater.fetch(wire.Query())
    note = decode_part(fetched.evidence, wire.Evidence).checkpoint
    leaves, blobs = updater.leaves(log.tree), _Blobs(updater, view, folder)
    events = dict(enumerate(map(decode_event, leaves), view.size))
    _gather(events.values(), blobs)
    _check_history(log.public_key, view, events, blobs)
    if not log.adopt(view.size, leaves, note, blobs.fetched()):
        raise ScellisError.of("conflict", "another run has updated this mirror", "run it again")
    return Mirrored(url, log.public_key, fetched.size, len(leaves), len(blobs.spool.digests))


class _Blobs:
    """The mirror's blobs, and the new ones, which wait in a folder."""

    def __init__(self, updater: Updater, view: View, folder: Path) -> None:
        self._updater, self._view = updater, view
        self.spool, self.read = Spool(folder), Blobs(self._open)

    def fetch(self, digests: Collection[str], names: Mapping[str, Expected] | None = None) -> None:
        lacking = self._view.lacking(set(digests) - self.spool.digests)
        for start in range(0, len(lacking), _BLOBS_AT_ONCE):
            query = wire.Query(blobs=lacking[start : start + _BLOBS_AT_ONCE])
            self._updater.fetch(query, keep=self.spool.keep, names=names)

    def fetched(self) -> Iterator[Blob]:
        return map(self.spool.open, sorted(self.spool.digests))

    def _open(self, digest: str) -> Blob:
        return (self.spool if digest in self.spool.digests else self._view.read).open(digest)


def _gather(events: Collection[Event], blobs: _Blobs) -> None:
    """Fetch and check all that the events name: manifests, then documents, then files."""
    published = [event for event in events if isinstance(event, PackPublished)]
    copied = [event for event in events if isinstance(event, EntitiesCopied)]
    blobs.fetch([digest for event in published for digest in (event.manifest, event.receipts)])
    manifests = [_manifest(event, blobs) for event in published]
    holders: list[Manifest | EntitiesCopied] = [*manifests, *copied]
    documents = {entry for each in holders for entry in each.entities.items()}
    blobs.fetch([*(digest for _, digest in documents), *(event.evidence for event in copied)])
    files: dict[str, Expected] = {}
    for pin, digest in documents:
        if (entity := open_entity(blobs.read(digest), digest)).pin != pin:
            refuse(f"the log lists the entity {entity.pin!r:.200} as {pin!r:.200}")
        files |= files_of(entity, pin)
    blobs.fetch([*files, *(digest for each in manifests for digest in each.extras.values())], files)
    for event in copied:
        check_copy(event, blobs.read)


def _manifest(event: PackPublished, blobs: _Blobs) -> Manifest:
    try:
        return msgspec.json.decode(blobs.read(event.manifest), type=Manifest)
    except (ValueError, RecursionError):
        refuse(f"this Scellis can't read the manifest of {event.pack!r:.200}")


def _check_history(key: str, view: View, new: dict[int, Event], blobs: _Blobs) -> None:
    """Owners' signatures and turns are checked from the log's start, as a client's replay does."""
    if new:
        old = [decode_event(leaf) for leaf, _ in view.leaves(0, view.size, ())]
        events = dict(enumerate(old)) | new
        published = (each for each in events.values() if isinstance(each, PackPublished))
        History(key, events, (blobs.read(each.manifest) for each in published))
        copy_events(events.values())
