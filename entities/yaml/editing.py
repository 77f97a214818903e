"""Changing one value of a YAML file by editing only the text of what differs.

So order, quotes and layout stay. A removed value takes its comments along; those of one that is
moved or written anew go above it. The result is parsed again, and refused unless it holds just what
was asked for.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from ruamel.yaml import events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]

from scellis.entities.digests import spell_floats
from scellis.entities.errors import Place, ScellisError
from scellis.entities.schema.struct import FieldPath
from scellis.entities.yaml.values import parse_yaml
from scellis.entities.yaml.writing import entry_lines, inline, item_lines

_BREAK = re.compile("[\n\x85\u2028\u2029]")  # what the parser counts as the end of a line
_HEADER = re.compile("[|>].*\n")


@dataclass
class _Node:
    start: int
    end: int
    kind: type | None = None  # dict or list
    flow: bool = False
    children: list["_Node"] = field(default_factory=list)  # of a mapping: key, value, key, ...
    text: str = ""  # of a scalar


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    removes: bool = False


def with_value(text: str, file: str, path: FieldPath, new: Any) -> str:
    """`path` starts with the number of a document, and then goes through lists only."""
    parsed = parse_yaml(text, file)
    holder = documents = spell_floats(parsed.documents)
    node = root = _tree(text)
    for step in path[:-1]:
        holder, node = holder[step], node.children[int(step)]
    edits = list(_Editor(text).value(node.children[int(path[-1])], holder[path[-1]], new))
    edits = [*_rescued_comments(text, root, edits), *edits]
    holder[path[-1]] = new
    pieces, done = list[str](), 0
    for edit in sorted(edits, key=lambda each: each[:2]):
        pieces += text[done : edit.start], edit.text
        done = max(done, edit.end)
    edited = "".join(pieces) + text[done:]
    with suppress(ScellisError):
        if _key(spell_floats(parse_yaml(edited, file).documents)) == _key(documents):
            return edited
    message = "this change can't be made alone: an anchor or a `<<` shares the value"
    raise ScellisError.of(
        "record", message, "edit the file by hand", Place(file, parsed.line(path))
    )


def _rescued_comments(text: str, root: _Node, edits: list[_Edit]) -> Iterator[_Edit]:
    bare, nodes = list(text), [*root.children]
    for node in nodes:
        nodes += node.children
        if node.kind is None:  # A `#` in a scalar starts no comment, but in a block's header.
            start = header.end() if (header := _HEADER.match(text, node.start)) else node.start
            bare[start : node.end] = "x" * (node.end - start)
    for edit in edits:
        comments = re.findall("#.*", "".join(bare[edit.start : edit.end]))
        if comments and not edit.removes:
            line = text.rfind("\n", 0, edit.start + 1) + 1
            indent = " " * (len(text[line:]) - len(text[line:].lstrip(" ")))
            if line > edit.start:  # It takes whole lines, from the break before them.
                yield _Edit(edit.start, edit.start, "".join(f"\n{indent}{x}" for x in comments))
            else:
                yield _Edit(line, line, "".join(f"{indent}{each}\n" for each in comments))


def _key(value: Any) -> str:
    """Equal for equal values; unlike `==`, it tells true from 1."""
    return json.dumps(value, sort_keys=True)


def _tree(text: str) -> _Node:
    """A node whose children are the documents."""
    lines = [0, *(found.end() for found in _BREAK.finditer(text))]
    opened = [_Node(0, len(text))]
    for event in iter(CParser(text).get_event, None):
        if isinstance(event, events.CollectionEndEvent):
            node, mark = opened.pop(), event.end_mark
            node.end = lines[mark.line] + mark.column if node.flow else node.children[-1].end
        elif isinstance(event, events.NodeEvent):
            start, end = (
                lines[mark.line] + mark.column if mark.line < len(lines) else len(text)
                for mark in (event.start_mark, event.end_mark)
            )
            # A block scalar's mark lies past the line ends that follow it.
            opened[-1].children.append(node := _Node(start, start + len(text[start:end].rstrip())))
            if isinstance(event, events.CollectionStartEvent):
                node.kind = dict if isinstance(event, events.MappingStartEvent) else list
                node.flow = bool(event.flow_style)
                opened.append(node)
            elif isinstance(event, events.ScalarEvent):
                node.text = event.value
    return opened[0]


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text

    def value(self, node: _Node, old: Any, new: Any) -> Iterator[_Edit]:
        if _key(old) == _key(new):
            return
        if not self._keeps_form(node, old, new):
            yield _Edit(node.start, node.end, " " * (node.start == node.end) + inline(new))
        elif node.kind is dict:
            yield from self._mapping(node, old, new)
        elif node.flow:
            for child, before, after in zip(node.children, old, new, strict=True):
                yield from self.value(child, before, after)
        else:
            yield from self._block_list(node, old, new)

    def _keeps_form(self, node: _Node, old: Any, new: Any) -> bool:
        if not (isinstance(new, dict | list) and new and node.kind is type(new)):
            return False
        if node.flow and node.kind is dict:
            return {key.text for key in node.children[::2]} == set(new)
        return not node.flow or len(old) == len(new)

    def _mapping(self, node: _Node, old: dict[str, Any], new: dict[str, Any]) -> Iterator[_Edit]:
        keys, column = node.children[::2], self._column(node.children[0].start)
        for key, value in zip(keys, node.children[1::2], strict=True):
            name = key.text
            if name not in old or (name in new and _key(old[name]) == _key(new[name])):
                continue
            if name not in new:
                yield self._removal(key.start, value.end)
            elif node.flow or self._keeps_form(value, old[name], new[name]):
                yield from self.value(value, old[name], new[name])
            else:
                lines = entry_lines(name, new[name])
                yield _Edit(key.start, value.end, f"\n{' ' * column}".join(lines))
        written = {key.text for key in keys}
        for name, value in new.items():
            if name not in written and (name not in old or _key(old[name]) != _key(value)):
                yield self._after(node.end, column, entry_lines(name, value))

    def _block_list(self, node: _Node, old: list[Any], new: list[Any]) -> Iterator[_Edit]:
        dashes = [self._text.rindex("-", 0, child.start) for child in node.children]
        column = self._column(dashes[0])
        matcher = SequenceMatcher(None, list(map(_key, old)), list(map(_key, new)))
        for _, first, last, new_first, new_last in matcher.get_opcodes():
            for at, new_at in zip_longest(range(first, last), range(new_first, new_last)):
                if new_at is None:
                    removal = self._removal(dashes[at], node.children[at].end)
                    yield removal._replace(removes=old[at] not in new)
                elif at is not None:
                    yield from self.value(node.children[at], old[at], new[new_at])
                elif last:
                    yield self._after(node.children[last - 1].end, column, item_lines(new[new_at]))
                else:
                    lines = (f"{line}\n{' ' * column}" for line in item_lines(new[new_at]))
                    yield _Edit(dashes[0], dashes[0], "".join(lines))

    def _removal(self, start: int, end: int) -> _Edit:
        """Whole lines, unless a list's dash comes first."""
        line, end = start - self._column(start), self._line_end(end)
        return _Edit(start if self._text[line:start].strip() else max(line - 1, 0), end, "", True)

    def _after(self, position: int, column: int, lines: list[str]) -> _Edit:
        end = self._line_end(position)
        return _Edit(end, end, "".join(f"\n{' ' * column}{line}" for line in lines))

    def _column(self, position: int) -> int:
        return position - self._text.rfind("\n", 0, position) - 1

    def _line_end(self, position: int) -> int:
        end = self._text.find("\n", position)
        return len(self._text) if end < 0 else end
