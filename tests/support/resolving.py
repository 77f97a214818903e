"""The resolver's inputs as values, without files or a server."""

import msgspec

from scellis.entities.draft import CallSite, Draft, Written
from scellis.entities.entity import Use, seal
from scellis.entities.schema.records import FunctionBlock
from scellis.resolver.graph import reachable
from scellis.resolver.pins import Held
from scellis.resolver.resolve import Request, resolve
from scellis.resolver.source import Found, Release

from support.authoring import block_record


def draft(name, calls=(), effects=(), version=1):
    record = msgspec.convert(block_record(name, version, effects), FunctionBlock)
    sites = [CallSite(ref, (), line, 1) for line, ref in enumerate(calls, 1)]
    return Draft(record, {}, sites, Written("entities/all.yaml"))


class Shelf:
    """A `Source` in memory."""

    def __init__(self):
        self.releases, self.newest = {}, {}

    def publish(self, draft, tier="community", **facts):
        used = {
            each.ref: self.releases[self.newest.get(each.ref, each.ref)] for each in draft.calls
        }
        uses = {ref: Use(each.entity.pin, each.entity.digest) for ref, each in used.items()}
        entity = seal(draft.record, {}, uses)
        self.releases[entity.pin] = Release(entity, "registry", "o/pack@1", (tier,), **facts)
        self.newest[draft.record.name] = entity.pin

    def grant(self, pin, tier):
        release = self.releases[pin]
        self.releases[pin] = msgspec.structs.replace(release, tiers=(*release.tiers, tier))

    def closures(self, locked, new):
        newest = {name: self.newest[name] for name in new if name in self.newest}
        roots = [pin for pin in (*locked, *new, *newest.values()) if pin in self.releases]
        pins = reachable(roots, lambda pin: self.releases[pin].entity.needs)
        return Found({pin: self.releases[pin] for pin in pins}, newest)


def locked(drafts, source, lock=None):
    by_id = {each.record.name: each for each in drafts}
    return resolve(Request(by_id, {}, Held.by(lock or {}), list(by_id)), source).lock
