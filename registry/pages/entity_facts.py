"""What an entity's page shows. Every part is bounded, and none runs the entity's code."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from scellis.entities.entity import Entity, as_called, source_name
from scellis.entities.errors import ScellisError
from scellis.entities.names import owner_of, parse_ref, split_pin
from scellis.entities.schema.records import GradientRule, Kernel, Op, Runnable
from scellis.entities.trust import Tier
from scellis.registry.ledger import neighbours
from scellis.registry.ledger.search import dependants
from scellis.registry.ledger.view import View
from scellis.registry.pages import entity_trust, spelling
from scellis.registry.pages.drawing import drawn
from scellis.registry.pages.examples import sweep_of
from scellis.registry.pages.highlighting import Listing, listing
from scellis.registry.pages.readme import readme_of
from scellis.registry.protocol.events import PackPublished, decode_event
from scellis.registry.protocol.listings import Paging
from scellis.resolver.source import Release

COUNTED = 1_000  # Past this, a count is given as a lower bound.
MOST_VERSIONS, MOST_DEPENDANTS, MOST_KERNELS = 50, 8, 3
RECORD_BYTES = 256 * 1024  # of a document whose record is spelled out

Facts = dict[str, Any]


class Source(NamedTuple):
    name: str
    listing: Listing
    digest: str  # of the blob that holds all of it


class VersionRow(NamedTuple):
    of: neighbours.Version
    tier: Tier
    yanked: str | None


class _PackHead(Struct):
    """A manifest, without its long lists."""

    license: str = ""
    extras: dict[str, str] = {}


def release_at(view: View, ref: str) -> Release:
    """An id means its newest version; its highest, if all are yanked."""
    try:
        pin = view.resolve(ref)
    except ScellisError:
        if not (last := neighbours.versions(view, str(parse_ref(ref)), 1)):
            raise
        pin = last[0].pin
    release = view.release(pin)
    assert release
    return release


def entity_facts(view: View, release: Release, review: Callable[[str], str | None]) -> Facts:
    """`review` gives, for a Pack's digest, what the registry's proofs said against the entity."""
    entity = release.entity
    record, called = entity.record, as_called(entity.record)
    implements = isinstance(record, Kernel | GradientRule) and record.implements
    facts: Facts = {
        "release": release,
        "entity": entity,
        "record": record,
        "owner": owner_of(entity.pin),
        "called": called if isinstance(called, Runnable) else None,
        "sweep": sweep_of(record),
        "implements": implements and entity.uses[implements].pin,
        "promises": list(islice(spelling.promises(record), spelling.MOST_ROWS)),
        "call_line": spelling.call_line(entity),
        "sources": _sources(view, entity),
        "files": list(islice(entity.files.items(), spelling.MOST_ROWS)),
        "record_listing": len(entity.document) <= RECORD_BYTES
        and listing(".yaml", spelling.record_text(entity)),
        "versions": _version_rows(view, record.name),
        "held": view.held([entity.pin]).get(entity.pin),
        "newest": _newest(view, record.name),
    }
    facts |= _provenance(view, release)
    return facts | _trust(view, release, facts["event"], review) | _neighbours(view, entity)


def _version_rows(view: View, entity_id: str) -> list[VersionRow]:
    found = neighbours.versions(view, entity_id, MOST_VERSIONS)
    pins = [each.pin for each in found]
    trust, yanked = view.trust(pins), view.yanked(pins)
    yanked |= {each.pin: each.yanked for each in view.copies.entries(pins) if each.yanked}
    return [VersionRow(each, trust[each.pin][0], yanked.get(each.pin)) for each in found]


def _newest(view: View, entity_id: str) -> str | None:
    with suppress(ScellisError):  # All its versions are yanked.
        return view.resolve(entity_id)
    return None


def _sources(view: View, entity: Entity) -> list[Source]:
    """Its own code, then that of the kernels that it lists."""
    listed = entity.record.listed_kernels if isinstance(entity.record, Op) else ()
    pins = list(dict.fromkeys(entity.uses[each.id].pin for each in listed))[:MOST_KERNELS]
    found = []
    for each in [entity, *(it.entity for it in map(view.release, pins) if it)]:
        if name := source_name(each.record):
            text = view.read(digest := each.files[name]).decode(errors="replace")
            found.append(Source(name, listing(name, text), digest))
        elif inline := spelling.inline_source(each.record):
            found.append(Source("In the record", listing(".ref", inline), each.digest))
    return found


def _provenance(view: View, release: Release) -> Facts:
    """The README is that of the latest Pack that holds the entity; all else is the first's."""
    pin, origin = release.entity.pin, release.entity.record.origin
    facts: Facts = dict.fromkeys(("event", "position", "upstream", "readme", "readme_pack"))
    facts["licence"] = release.license
    if origin:  # The author's statement, which this registry may be able to confirm.
        held = view.release(origin.ref)
        facts["origin_held"] = held is not None and held.entity.digest == origin.digest
    for copied in view.copies.entries([pin]):
        event = decode_event(view.events([copied.position])[copied.position])
        facts |= {"position": copied.position, "upstream": event}
    if packs := [pack for _, pack in view.holders([pin])]:
        first, last = (min(view.pack_positions([pack])) for pack in (packs[0], packs[-1]))
        heads = {
            at: msgspec.json.decode(view.packs([at])[0][0], type=_PackHead) for at in {first, last}
        }
        facts |= {"event": decode_event(view.events([first])[first]), "position": first}
        facts |= {"licence": heads[first].license, "readme_pack": packs[-1]}
        facts["readme"] = readme_of(heads[last].extras, view.read)
    return facts


def _trust(
    view: View, release: Release, event: PackPublished | None, review: Callable[[str], str | None]
) -> Facts:
    entity, pin = release.entity, release.entity.pin
    tier, floor = view.trust([pin])[pin]
    grants = entity_trust.grants_of(view, pin)
    due = event and not grants and view.provable([pin])
    notes = review(event.manifest) if event and due else None
    return {
        "tier": tier,
        "floor": floor,
        "why": entity_trust.why_tier(view, release, grants, notes),
        "grants": grants,
        "failed_review": notes,
        "weakest": floor != tier and entity_trust.weakest_chain(view, pin, floor),
        "chains": {e: entity_trust.effect_chain(view, pin, e) for e in sorted(set(entity.effects))},
        "receipts": entity_trust.claimed_receipts(view, entity, event.receipts) if event else {},
    }


def _neighbours(view: View, entity: Entity) -> Facts:
    drawing = drawn(entity.pin, partial(neighbours.callees, view))
    name = split_pin(entity.pin)[0]
    count = neighbours.count_dependants(view, name, COUNTED)
    return {
        "drawing": drawing,
        "tiers": view.trust([box.pin for box in drawing.boxes]),
        "below": neighbours.count_below(view, entity.pin, COUNTED),
        "dependant_count": count,
        "dependants": count and dependants(view, name, Paging(limit=MOST_DEPENDANTS)),
        "counted": COUNTED,
    }
