"""The module-scope declarations of WGSL, read in one pass. Function bodies are only skimmed.

Nothing is refused here: what can't be read is left out, and the shader compiler reports it.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

Tokens = Sequence[str]

# WGSL ends a line comment at any of these line breaks.
_LINE_COMMENT = r"//[^\n\v\f\r\x85\u2028\u2029]*"
_COMMENT_START = re.compile(rf"{_LINE_COMMENT}|/\*")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_NOT_NEWLINE = re.compile(r"[^\n]")
_DECLARATION_EDGE = re.compile(r"[{};]")
_TOKEN = re.compile(r"\w+|<<|\S")
_MENTION = re.compile(r"(?<![\w.])([^\W\d]\w*)(?:\s*\.\s*(\w+))?")
_LOCAL = re.compile(r"\b(?:let|const|var)\s+(\w+)|\b(\w+)\s*:")
_WORKGROUP_VARIABLE = re.compile(r"\bvar[\s<(]+workgroup\b")
_KINDS = ("var", "const", "override", "alias", "struct", "fn", "enable")


@dataclass(frozen=True)
class Declaration:
    kind: str  # its keyword; "" for a member of a struct
    name: str
    offset: int = 0  # of the keyword, in the source
    attributes: dict[str, list[Tokens]] = field(default_factory=dict)
    template: list[Tokens] = field(default_factory=list)  # as in var<storage, read>
    type: Tokens = ()
    value: Tokens = ()
    members: list["Declaration"] = field(default_factory=list)
    text: str = ""  # all of it, without comments
    start: int = 0  # of `text`, in the source

    @cached_property
    def mentions(self) -> dict[tuple[str, str], int]:
        """The first offset of each name, as (name, "") or, for `name.member`, (name, member)."""
        found: dict[tuple[str, str], int] = {}
        for match in _MENTION.finditer(self.text):
            found.setdefault((match[1], match[2] or ""), self.start + match.start())
        return found

    @cached_property
    def locals(self) -> set[str]:
        """Names that it declares itself, so that a mention of one may not mean the module's."""
        return {first or second for first, second in _LOCAL.findall(self.text)}

    @property
    def parameters(self) -> list["Declaration"]:
        """Those of a function, whose `type` is all that follows its opening parenthesis."""
        return list(_members(["(", *self.type]))


class Module:
    def __init__(self, source: str) -> None:
        self.code = without_comments(source)
        self.enabled: dict[str, int] = {}  # the offset of each extension's directive
        self.declarations: dict[str, Declaration] = {}
        for each in _declarations(self.code):
            if each.kind == "enable":
                self.enabled |= {name: each.offset for name in each.value if name != ","}
            else:
                self.declarations.setdefault(each.name, each)
        self._reached: dict[str, list[Declaration]] = {}

    def of_kind(self, kind: str) -> list[Declaration]:
        return [each for each in self.declarations.values() if each.kind == kind]

    def reached_from(self, entry: str) -> list[Declaration]:
        """All that an entry point can use; a little more where a local has a global's name."""
        if entry not in self._reached:
            seen, found = {entry}, [self.declarations[entry]]
            for declaration in found:
                for name, _ in declaration.mentions:
                    if name not in seen and name in self.declarations:
                        seen.add(name)
                        found.append(self.declarations[name])
            self._reached[entry] = found
        return self._reached[entry]

    @property
    def workgroup_variables(self) -> int:
        """How many the text has, whether or not their declarations can be read."""
        return len(_WORKGROUP_VARIABLE.findall(self.code))

    def line_at(self, offset: int) -> int:
        return bisect_left(self._line_ends, offset) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.code)]


module_of = lru_cache(256)(Module)


def has_workgroup_memory(source: str) -> bool:
    return module_of(source).workgroup_variables > 0


def without_comments(source: str) -> str:
    """Comments become blanks, so that every offset and line stays. Block comments nest."""
    parts, position = [], 0
    while opening := _COMMENT_START.search(source, position):
        end, depth = opening.end(), int(opening[0] == "/*")
        while depth and (edge := _COMMENT_EDGE.search(source, end)):
            end, depth = edge.end(), depth + (1 if edge[0] == "/*" else -1)
        end = len(source) if depth else end
        parts += [source[position : opening.start()]]
        parts += [_NOT_NEWLINE.sub(" ", source[opening.start() : end])]
        position = end
    return "".join(parts) + source[position:]


def bracketed(tokens: Tokens, start: int) -> tuple[list[Tokens], int]:
    """The comma-separated parts of the bracket that opens at `start`, and the position after it."""
    parts: list[Tokens] = []
    parentheses, angles, first = int(tokens[start] == "("), 0, start + 1
    outer, position = parentheses, first
    for position in range(start + 1, len(tokens)):
        token = tokens[position]
        parentheses += (token == "(") - (token == ")")
        if not parentheses:  # Inside parentheses, `<` and `>` may be operators.
            angles += (token == "<") - (token == ">")
        closed = parentheses < outer or angles < 0 or (token == "}" and tokens[start] == "{")
        if closed or (token == "," and parentheses == outer and not angles):
            if first < position:
                parts.append(tokens[first:position])
            first = position + 1
        if closed:
            break
    return parts, position + 1


def _declarations(code: str) -> Iterator[Declaration]:
    """One ends at a `;` or a `}` that is outside all braces."""
    start = depth = 0
    for edge in _DECLARATION_EDGE.finditer(code):
        depth = max(depth + (edge[0] == "{") - (edge[0] == "}"), 0)
        if not depth:
            yield from _declaration(code[start : edge.end()], start)
            start = edge.end()
    yield from _declaration(code[start:], start)


def _declaration(text: str, start: int) -> Iterator[Declaration]:
    head, brace, body = text.removesuffix(";").partition("{")
    matches = list(_TOKEN.finditer(head))
    tokens = [match[0] for match in matches]
    attributes, at = _attributes(tokens)
    if at + 1 >= len(tokens) or (kind := tokens[at]) not in _KINDS:
        return
    offset = start + matches[at].start()
    if kind == "enable":
        yield Declaration(kind, "", offset, value=tokens[at + 1 :])
        return
    template, at = bracketed(tokens, at + 1) if tokens[at + 1] == "<" else ([], at + 1)
    name, *rest = tokens[at:] or [""]
    equals = rest.index("=") if "=" in rest else len(rest)
    kind_of, value = rest[1:equals], rest[equals + 1 :]
    members = list(_members(_TOKEN.findall(brace + body))) if kind == "struct" and brace else []
    yield Declaration(
        kind, name, offset, attributes, template, kind_of, value, members, text, start
    )


def _members(enclosed: Tokens) -> Iterator[Declaration]:
    for tokens in bracketed(enclosed, 0)[0]:
        attributes, at = _attributes(tokens)
        if at < len(tokens):
            yield Declaration("", tokens[at], attributes=attributes, type=tokens[at + 2 :])


def _attributes(tokens: Tokens) -> tuple[dict[str, list[Tokens]], int]:
    """Those that the tokens start with, and the position after them."""
    found: dict[str, list[Tokens]] = {}
    at = 0
    while at + 2 < len(tokens) and tokens[at] == "@":
        name = tokens[at + 1]
        found[name], at = bracketed(tokens, at + 2) if tokens[at + 2] == "(" else ([], at + 2)
    return found, at
