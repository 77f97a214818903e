"""The server's side of a `Query`: whole closures with their evidence, from stored bytes alone."""

from collections.abc import Iterator

import msgspec

from scellis.registry.log import Log
from scellis.registry.merkle import prove_consistency, prove_inclusion
from scellis.registry.view import Entry, View
from scellis.registry.wire import Answer, Evidence, LogQuery, Query, files_to_send, part

_FILES_AT_ONCE = 128
_EVENTS_AT_ONCE = 256


def answer(log: Log, query: Query) -> Iterator[bytes]:
    """The answer's bytes in chunks. A refusal comes from this call, before any of them."""
    view = log.view()
    # An id's last version comes too, so that `bump` sees a number that is taken.
    last = view.highest([ref for ref in query.refs if "@" not in ref])
    entries = view.closure(view.pins(query.refs, query.before) + last)
    provable = 0 < query.since <= view.size
    consistency = prove_consistency(log.tree, query.since, view.size) if provable else []
    evidence = msgspec.msgpack.encode(_evidence(log, view, entries, query.packs))
    head = Answer(evidence, consistency, [entry.document for entry in entries])
    files = files_to_send(query, (digest for entry in entries for digest in entry.files.split()))
    return _chunks(part(msgspec.msgpack.encode(head)), view, files)


def whole_log(log: Log, query: LogQuery) -> Iterator[bytes]:
    view = log.view()
    for start in range(0, min(query.size, view.size), _EVENTS_AT_ONCE):
        rows = view.leaves(start, min(start + _EVENTS_AT_ONCE, query.size), query.owners)
        yield b"".join(part(data) for row in rows for data in row if data is not None)


def _packs_to_show(view: View, entries: list[Entry]) -> set[int]:
    """Each entity's first Pack; and if that was ever yanked, the others, which may spare it."""
    first = view.pack_pins({entry.position for entry in entries})
    yanked = {target for target, _, _ in view.yanks(first.values())}
    in_doubt = [entry.pin for entry in entries if first[entry.position] in yanked]
    return first.keys() | view.pack_positions({pack for _, pack in view.holders(in_doubt)})


def _evidence(log: Log, view: View, entries: list[Entry], asked: list[str]) -> Evidence:
    published = _packs_to_show(view, entries) | view.pack_positions(asked)
    targets = [*view.pack_pins(published).values(), *(entry.pin for entry in entries)]
    yanks = {position for _, position, _ in view.yanks(targets)}
    packs = view.packs(published)
    claims = {claim for _, claim in packs}
    grants = {position for _, position, _ in view.grants([entry.pin for entry in entries])}
    events = view.events(published | claims | grants | yanks)
    return Evidence(
        format=1,
        key=log.public_key,
        checkpoint=log.checkpoint(view.size),
        positions=list(events),
        events=list(events.values()),
        inclusion=prove_inclusion(log.tree, events, view.size),
        manifests=[manifest for manifest, _ in packs],
    )


def _chunks(head: bytes, view: View, files: list[str]) -> Iterator[bytes]:
    yield head
    for start in range(0, len(files), _FILES_AT_ONCE):
        digests = files[start : start + _FILES_AT_ONCE]
        small = view.bundled(digests)
        if len(small) == len(digests):
            yield b"".join(part(small[digest]) for digest in digests)
        else:
            yield from (
                part(small[each] if each in small else view.large(each)) for each in digests
            )
