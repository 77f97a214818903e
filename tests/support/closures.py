"""Closures of a folder's own entities and core, without a registry."""

import textwrap

from scellis.entities.loading import load_entities
from scellis.entities.schema.records import GradientRule, Kernel
from scellis.packs.builtins import core
from scellis.resolver.closure import Closure
from scellis.resolver.pins import Held
from scellis.resolver.resolve import Request, resolve


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
    return folder


def closure_of(folder, also=()):
    """`also` names core entities to include though nothing calls them."""
    authored = load_entities(folder)
    roots = [*authored.drafts, *also]
    nodes = resolve(Request(authored.drafts, {}, Held(), roots), core()).nodes
    records = [draft.record for draft in authored.drafts.values()]
    overrides = [each.pin for each in records if isinstance(each, Kernel) and each.implements]

    def read(digest):
        return core().blobs[digest] if digest in core().blobs else authored.files.read(digest)

    rules = tuple(each.pin for each in records if isinstance(each, GradientRule))
    return Closure(nodes, read, tuple(overrides), rules)


def closure_from(folder, files, also=()):
    write_files(folder / "entities", files)
    return closure_of(folder, also)
