"""`scellis.lock`: sorted entries in a fixed layout, with no URL, date or hash of the whole file.

So it has the same bytes on every machine, and branches that add different entities merge.
"""

import re
from collections.abc import Mapping
from functools import partial
from itertools import chain, repeat
from typing import Any, Literal

import msgspec
import rtoml

from scellis.entities.digests import Digest
from scellis.entities.errors import Place, ScellisError
from scellis.entities.schema.records import Version
from scellis.entities.schema.struct import Schema
from scellis.entities.trust import Effect, Tier
from scellis.resolver.closure import Node
from scellis.resolver.source import LOCAL, Origin

LOCK_FILE = "scellis.lock"
FORMAT = 1
_ENTRY = "\n[[entity]]\n"
_ENTRIES_AT_ONCE = 500
_ENTRY_PATH = re.compile(r"- at `\$\.entity\[(\d+)\]\.?(.*)`$")
_NOT_IN_A_NAME = re.compile(r"[^a-z0-9_/@-]")
MEND = f"restore {LOCK_FILE} from version control, or delete the entry and run `scellis lock`"


class Entry(Schema, frozen=True, kw_only=True, gc=False):
    id: str
    version: Version
    digest: Digest
    source: Origin
    pack: str | None = None
    trust: Tier | None = None
    min_trust: Tier | None = None
    effects: tuple[Effect, ...]
    uses: dict[str, str]

    @property
    def pin(self) -> str:
        return f"{self.id}@{self.version}"

    @property
    def claim(self) -> Tier:
        """The tier that a source must bear out for this entry."""
        return self.trust or "unverified"

    @property
    def is_local(self) -> bool:
        return self.source in LOCAL


Lock = Mapping[str, Entry]
"""Entries by pin."""


class _File(Schema, frozen=True, kw_only=True):
    format: Literal[1]
    entity: tuple[Entry, ...] = ()


def entry_of(node: Node) -> Entry:
    entity = node.entity
    return Entry(
        id=entity.record.name,
        version=entity.record.version,
        digest=entity.digest,
        source=node.origin,
        pack=node.pack,
        trust=node.trust,
        min_trust=node.min_trust,
        effects=node.effects,
        uses={ref: use.pin for ref, use in entity.uses.items()},
    )


def format_lock(lock: Lock) -> str:
    lines = [f"format = {FORMAT}"]
    for entry in sorted(lock.values(), key=lambda each: (each.id, each.version)):
        _refuse_odd_names(entry)
        lines += ["", "[[entity]]", f'id = "{entry.id}"', f"version = {entry.version}"]
        for field in ("digest", "source", "pack", "trust", "min_trust"):
            if value := getattr(entry, field):
                lines.append(f'{field} = "{value}"')
        effects = ", ".join([f'"{effect}"' for effect in entry.effects])
        uses = ", ".join([f'"{ref}" = "{pin}"' for ref, pin in sorted(entry.uses.items())])
        lines += [f"effects = [{effects}]", f"uses = {{ {uses} }}" if uses else "uses = {}"]
    return "\n".join(lines) + "\n"


def _refuse_odd_names(entry: Entry) -> None:
    """No true name needs escaping. The gates see to that, but a registry may have skipped them."""
    if _NOT_IN_A_NAME.search(
        "".join([entry.id, entry.pack or "", *entry.uses, *entry.uses.values()])
    ):
        message = f"{entry.pin!r:.200} has a malformed name, Pack or reference"
        raise ScellisError.of("integrity", message, "tell its registry's operator")


def parse_lock(text: str) -> Lock:
    """The parser needs 14 times its input in memory, so a long lock is read in pieces."""
    head, *parts = text.split(_ENTRY)
    starts = range(0, len(parts) or 1, _ENTRIES_AT_ONCE)
    try:
        heads = chain([head], repeat(f"format = {FORMAT}"))
        pieces = [
            _entries(_ENTRY.join([next(heads), *parts[at : at + _ENTRIES_AT_ONCE]]))
            for at in starts
        ]
    except ScellisError:
        pieces = [_entries(text)]  # which refuses it at its true line
    lock: dict[str, Entry] = {}
    for entry in chain.from_iterable(pieces):
        if lock.setdefault(entry.pin, entry) != entry:
            raise damaged(f"it has two different entries for {entry.pin}")
    return lock


def _entries(text: str) -> tuple[Entry, ...]:
    try:
        table = rtoml.loads(text)
        if not table:
            hint = "restore it from version control, or delete it and run `scellis lock`"
            raise ScellisError.of("integrity", "it is empty", hint, Place(LOCK_FILE))
        if isinstance(found := table.get("format"), int) and found > FORMAT:
            message = f"it has format {found}, and this Scellis reads up to {FORMAT}"
            raise ScellisError.of("stale-lock", message, "upgrade Scellis", Place(LOCK_FILE))
        return msgspec.convert(table, _File).entity
    except msgspec.ValidationError as error:
        raise damaged(_ENTRY_PATH.sub(partial(_entry_name, table), str(error))) from None
    except ValueError as error:
        raise damaged(str(error)) from None


def _entry_name(table: dict[str, Any], path: re.Match[str]) -> str:
    entry = table["entity"][int(path[1])]
    name = entry.get("id") if isinstance(entry, dict) else None
    field = f", at `{path[2]}`" if path[2] else ""
    return f"in the entry of {name or 'number ' + path[1]}{field}"


def damaged(cause: str) -> ScellisError:
    return ScellisError.of("integrity", cause, MEND, Place(LOCK_FILE))
