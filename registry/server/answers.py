"""The server's side of a `Query`: whole closures with their evidence, from stored bytes alone."""

from collections.abc import Container, Iterator

import msgspec

from scellis.registry.ledger.copies import Copied
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import Entry, View
from scellis.registry.protocol.merkle import prove_consistency, prove_inclusion
from scellis.registry.protocol.wire import (
    DEFERRED,
    Answer,
    Evidence,
    LogQuery,
    Query,
    files_to_send,
    length,
    part,
)

_FILES_AT_ONCE = 128
_EVENTS_AT_ONCE = 256


def answer(log: Log, query: Query) -> Iterator[bytes]:
    """The answer's bytes in chunks. A refusal comes from this call, before any of them."""
    view = log.view()
    # An id's last version comes too, so that `bump` sees a number that is taken.
    last = view.highest(ids := [ref for ref in query.refs if "@" not in ref])
    if ids and (free := view.without_holds()):  # A held version is shown, with its reason.
        last += free.pins(ids)
    entries = view.closure(view.pins(query.refs, query.before) + last)
    copied = _copies(view, query, entries)
    provable = 0 < query.since <= view.size
    consistency = prove_consistency(log.tree, query.since, view.size) if provable else []
    evidence = msgspec.msgpack.encode(_evidence(log, view, entries, copied, query))
    sent: list[Entry | Copied] = [*entries, *copied]
    holds = view.held(entry.pin for entry in entries)
    head = Answer(evidence, consistency, [entry.document for entry in sent], holds)
    files = files_to_send(query, (digest for entry in sent for digest in entry.files.split()))
    deferrable = set(files).difference(query.blobs) if query.defer else ()
    return _chunks(part(msgspec.msgpack.encode(head)), view, files, deferrable)


def whole_log(log: Log, query: LogQuery) -> Iterator[bytes]:
    view = log.view()
    for start in range(query.start, min(query.size, view.size), _EVENTS_AT_ONCE):
        rows = view.leaves(start, min(start + _EVENTS_AT_ONCE, query.size), query.owners)
        yield b"".join(part(data) for row in rows for data in row if data is not None)


def _copies(view: View, query: Query, entries: list[Entry]) -> list[Copied]:
    if not view.copies.exist():
        return []
    needs = {pin for entry in entries for pin in entry.needs.split()}
    return view.copies.closure(needs.union(view.copies.pins(query.refs, query.before)))


def _packs_and_yanks(
    view: View, entries: list[Entry], asked: list[str]
) -> tuple[set[int], set[int]]:
    """Each entity's first Pack; and if that was ever yanked, the others, which may spare it.

    With them, the yanks of those Packs and of the entities; all by position.
    """
    first = view.pack_pins({entry.position for entry in entries})
    yanks = view.yanks(first.values())
    yanked = {target for target, _, _ in yanks}
    in_doubt = [entry.pin for entry in entries if first[entry.position] in yanked]
    others = view.pack_positions({*asked, *(pack for _, pack in view.holders(in_doubt))})
    yanks += view.yanks([*view.pack_pins(others).values(), *(entry.pin for entry in entries)])
    return first.keys() | others, {position for _, position, _ in yanks}


def _evidence(
    log: Log, view: View, entries: list[Entry], copied: list[Copied], query: Query
) -> Evidence:
    published, yanks = _packs_and_yanks(view, entries, query.packs)
    packs = view.packs(published)
    claims = set(view.owner_events({*query.owners, *(owner for _, owner in packs)}))
    grants = {position for _, position, _ in view.grants([entry.pin for entry in entries])}
    events = view.events(published | claims | grants | yanks | {each.position for each in copied})
    return Evidence(
        format=1,
        key=log.public_key,
        checkpoint=log.checkpoint(view.size),
        positions=list(events),
        events=list(events.values()),
        inclusion=prove_inclusion(log.tree, events, view.size),
        manifests=[manifest for manifest, _ in packs],
        copies=[view.read(digest) for digest in sorted({each.evidence for each in copied})],
    )


def _chunks(
    head: bytes, view: View, files: list[str], deferrable: Container[str]
) -> Iterator[bytes]:
    yield head
    for start in range(0, len(files), _FILES_AT_ONCE):
        digests = files[start : start + _FILES_AT_ONCE]
        small = view.bundled(digests)
        if len(small) == len(digests):
            yield b"".join(part(small[digest]) for digest in digests)
            continue
        for digest in digests:
            if digest in small:
                yield part(small[digest])
            else:
                yield from _large_part(view, digest, defer=digest in deferrable)


def _large_part(view: View, digest: str, *, defer: bool) -> Iterator[bytes]:
    """Unchecked, since the client checks it; and empty where there is no such blob."""
    if (blob := view.find(digest)) is None:
        yield part(b"")
    elif defer:
        yield DEFERRED
    else:
        yield length(blob.size)
        yield from blob.unverified()
