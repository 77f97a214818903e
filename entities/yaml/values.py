"""YAML 1.2 text to JSON values, with the line of each.

The values are built from the parser's events, so depth and alias expansion are refused before
they cost anything. Scalars follow the core schema. A whole number is an int however it is
spelled, since canonical JSON can't tell `1.0` from `1` either.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import YAMLError

from scellis.entities import limits
from scellis.entities.digests import LARGEST_EXACT_INTEGER
from scellis.entities.errors import Code, Place, ScellisError
from scellis.entities.schema.struct import FieldPath
from scellis.entities.text import Span

_CONSTANTS: dict[str, object] = {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<integer>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_MERGE = "<<"
_TAG_DIRECTIVE = re.compile(r"%TAG(?<![^\n\r\x85\u2028\u2029]%TAG)[ \t]")
_ODD_SPACE = re.compile(r"[^\S \t]")


@dataclass(frozen=True)
class YamlFile:
    documents: list[Any]
    lines: dict[FieldPath, int]  # a path starts with the number of its document
    spans: dict[FieldPath, Span]  # of each scalar that is written out, on one line, with no anchor

    def line(self, path: FieldPath) -> int:
        """The line of a field, or of the nearest thing around it that was written."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path, 1)


def parse_yaml(text: str, file: str) -> YamlFile:
    if directive := _TAG_DIRECTIVE.search(text):  # libyaml holds each against all others.
        place = Place(file, text.count("\n", 0, directive.start()) + 1)
        raise ScellisError.of("record", "a record has no use for %TAG", "remove it", place)
    builder = _Builder(file)
    for event in _events(text, file):
        builder.take(event)
    return YamlFile(builder.documents, builder.lines, builder.spans)


def _events(text: str, file: str) -> Iterator[Any]:
    try:
        # `YAML().parse` would search for plug-ins and define a class, for each file.
        yield from iter(CParser(text).get_event, None)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = Place(file, mark.line + 1, mark.column + 1) if mark else Place(file)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        hint = _likely_mend(text, place.line or 1)
        raise ScellisError.of("record", f"not valid YAML: {cause}", hint, place) from None


def _likely_mend(text: str, line: int) -> str:
    """Text that was pasted from a page brings things that the parser's words don't point to."""
    lines = text.split("\n")[:line]
    for number, each in reversed(list(enumerate(lines, 1))[-3:]):
        if each.startswith("```"):
            return f"remove the Markdown fence on line {number}"
        if odd := _ODD_SPACE.search(each):
            return (
                f"line {number} has U+{ord(odd[0]):04X}, which only looks like a space: retype it"
            )
    return "indent with spaces, and quote text that holds `: `, `#` or brackets"


@dataclass
class _Value:
    """A value, with the size and depth that it has once its aliases are expanded."""

    data: Any
    size: int = 1
    depth: int = 0


@dataclass
class _Open:
    """A list or mapping whose end has not come yet."""

    value: _Value
    path: FieldPath
    anchor: str | None = None
    key: str | None = None
    merged: list[Any] = field(default_factory=list)


class _Builder:
    def __init__(self, file: str) -> None:
        self.documents: list[Any] = []
        self.lines: dict[FieldPath, int] = {}
        self.spans: dict[FieldPath, Span] = {}
        self._file = file
        self._line = 1
        self._open = [_Open(_Value(self.documents), ())]
        self._anchors: dict[str, _Value] = {}

    def take(self, event: Any) -> None:
        if isinstance(event, events.CollectionEndEvent):
            self._close()
        elif isinstance(event, events.NodeEvent):
            self._line = event.start_mark.line + 1
            parent = self._open[-1]
            if isinstance(parent.value.data, dict) and parent.key is None:
                self._take_key(event, parent)
            else:
                self._take_value(event, parent)

    def _take_key(self, event: Any, parent: _Open) -> None:
        if not isinstance(event, events.ScalarEvent):
            raise self._refusal("a key must be plain text")
        path = (*parent.path, event.value)
        if path in self.lines:
            message = f"the key {event.value!r} is already on line {self.lines[path]}"
            raise self._refusal(message, "keep one of them")
        parent.key, self.lines[path] = event.value, self._line
        parent.value.size += len(event.value)

    def _take_value(self, event: Any, parent: _Open) -> None:
        path = (*parent.path, len(parent.value.data) if parent.key is None else parent.key)
        self.lines.setdefault(path, self._line)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                message = f"the alias *{event.anchor} has no finished anchor before it"
                raise self._refusal(message, f'if it is text, quote it: "*{event.anchor}"')
            self._add(self._anchors[event.anchor])
        elif event.tag is not None:
            raise self._refusal(f"a record has no use for the tag {event.tag}", "quote the text")
        elif isinstance(event, events.ScalarEvent):
            data = event.value if event.style else self._plain(event.value)
            self._add(_Value(data, len(event.value) + 1), event.anchor)
            start, end = event.start_mark, event.end_mark
            if start.line == end.line and not event.anchor:
                self.spans[path] = Span(self._line, start.column + 1, end.column - start.column)
        else:
            empty: Any = {} if isinstance(event, events.MappingStartEvent) else []
            self._refuse_deeper(1)
            self._open.append(_Open(_Value(empty, depth=1), path, event.anchor))

    def _close(self) -> None:
        closed = self._open.pop()
        if not all(isinstance(mapping, dict) for mapping in closed.merged):
            raise self._refusal(f"`{_MERGE}` takes a mapping or a list of them")
        if closed.merged:  # The first to have a key wins.
            mappings = [*reversed(closed.merged), closed.value.data]
            closed.value.data = {key: each[key] for each in mappings for key in each}
        self._add(closed.value, closed.anchor)

    def _add(self, value: _Value, anchor: str | None = None) -> None:
        self._refuse_deeper(value.depth)
        if anchor:
            self._anchors[anchor] = value
        parent = self._open[-1]
        parent.value.size += value.size
        parent.value.depth = max(parent.value.depth, value.depth + 1)
        if parent.value.size > limits.RECORD_BYTES:
            message = f"aliases expand it past the limit of {limits.RECORD_BYTES // limits.MIB} MiB"
            raise self._refusal(message, "split the file", "limit")
        if parent.key is None:
            parent.value.data.append(value.data)
        elif parent.key == _MERGE:
            parent.merged = value.data if isinstance(value.data, list) else [value.data]
        else:
            parent.value.data[parent.key] = value.data
        parent.key = None

    def _refuse_deeper(self, more: int) -> None:
        if len(self._open) - 1 + more > limits.RECORD_DEPTH:
            raise limits.too_deep(Place(self._file, self._line), limits.RECORD_DEPTH)

    def _plain(self, text: str) -> object:
        if text in _CONSTANTS:
            return _CONSTANTS[text]
        if not (match := _NUMBER.fullmatch(text)):
            return text
        if match.lastgroup == "special":
            return float(text.replace(".", ""))
        number = int(text, 0) if match.lastgroup == "prefixed" else float(text)
        if abs(number) <= LARGEST_EXACT_INTEGER:
            negative_zero = match.lastgroup == "float" and repr(number) == "-0.0"
            return int(number) if number == int(number) and not negative_zero else number
        if match.lastgroup != "float":
            message = f"{text[:40]} is past {LARGEST_EXACT_INTEGER}, the largest exact integer"
            raise self._refusal(message, "write it with an exponent, or quote it")
        return number

    def _refusal(self, message: str, hint: str | None = None, code: Code = "record") -> Exception:
        return ScellisError.of(code, message, hint, Place(self._file, self._line))
