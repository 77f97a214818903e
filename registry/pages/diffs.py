"""What changed between two versions of an entity: its record, its pins and its files."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import Literal, NamedTuple

from scellis.entities.blobs import Blobs
from scellis.entities.entity import Entity
from scellis.entities.limits import SOURCE_BYTES
from scellis.registry.pages.spelling import record_text

MATCHED_LINES = 250  # Matching is cubic at worst, so a longer stretch counts as replaced.
SHOWN_LINES, LINE_CHARACTERS, READ_FILES = 500, 500, 4
_CONTEXT = 3


class Line(NamedTuple):
    kind: Literal["same", "removed", "added", "gap"]
    old: int | None = None
    new: int | None = None
    text: str = ""


class Change(NamedTuple):
    name: str
    lines: list[Line]
    note: str | None = None


def changes(old: Entity | None, new: Entity, read: Blobs) -> list[Change]:
    """Without `old`, all of `new` is added."""
    found = [
        compared("Record", record_text(old) if old else "", record_text(new)),
        compared("Pins", _pins(old) if old else "", _pins(new)),
    ]
    files = old.files if old else {}
    names = sorted(name for name in files | new.files if files.get(name) != new.files.get(name))
    for name in names[:READ_FILES]:
        before, after = (_text(each.get(name), read) for each in (files, new.files))
        if before is None or after is None:
            found.append(Change(name, [], "It changed, and is too large to compare or not text."))
        else:
            found.append(compared(name, before, after))
    if rest := names[READ_FILES:]:
        found.append(
            Change("More files", [], f"{len(rest):,} more changed: {', '.join(rest):.999}")
        )
    return [each for each in found if each.lines or each.note]


def compared(name: str, before: str, after: str) -> Change:
    lines: list[Line] = []
    for line in _lines(before.splitlines(True), after.splitlines(True)) if before != after else ():
        if len(lines) == SHOWN_LINES:
            return Change(name, lines, f"Only the first {SHOWN_LINES} lines are shown.")
        lines.append(line._replace(text=line.text.rstrip("\r\n")[:LINE_CHARACTERS]))
    return Change(name, lines)


def _lines(old: list[str], new: list[str]) -> Iterator[Line]:
    for tag, left, left_end, right, right_end in _runs(old, new):
        if tag != "equal":
            yield from (Line("removed", at + 1, None, old[at]) for at in range(left, left_end))
            yield from (Line("added", None, at + 1, new[at]) for at in range(right, right_end))
            continue
        first, last = left == right == 0, (left_end, right_end) == (len(old), len(new))
        same, head, tail = range(left, left_end), _CONTEXT * (not first), _CONTEXT * (not last)
        kept = same if len(same) <= head + tail else [*same[:head], None, *same[len(same) - tail :]]
        for at in kept:
            yield (
                Line("gap") if at is None else Line("same", at + 1, at + 1 + right - left, old[at])
            )


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    """difflib's opcodes. It is asked only about what lies between the common start and end."""
    start = sum(takewhile(bool, map(eq, old, new)))
    end = sum(takewhile(bool, map(eq, old[start:][::-1], new[start:][::-1])))
    left, right = old[start : len(old) - end], new[start : len(new) - end]
    yield "equal", 0, start, 0, start
    if max(len(left), len(right)) > MATCHED_LINES:
        yield "replace", start, start + len(left), start, start + len(right)
    else:
        for tag, a, a_end, b, b_end in SequenceMatcher(None, left, right).get_opcodes():
            yield tag, start + a, start + a_end, start + b, start + b_end
    yield "equal", len(old) - end, len(old), len(new) - end, len(new)


def _pins(entity: Entity) -> str:
    return "".join(f"{written} → {use.pin}\n" for written, use in entity.uses.items())


def _text(digest: str | None, read: Blobs) -> str | None:
    if digest is None:
        return ""
    if (blob := read.open(digest)).size > SOURCE_BYTES:
        return None
    try:
        return None if b"\0" in (data := blob.read()) else data.decode()
    except UnicodeDecodeError:
        return None
