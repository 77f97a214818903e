"""Parses shape expressions, references and gradient rules (syntax.lark).

The result is a flat list of terms, each after its arguments, so no reader needs recursion.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from scellis.entities.errors import Code, Place, ScellisError
from scellis.entities.limits import SOURCE_BYTES, SOURCE_DEPTH

if TYPE_CHECKING:
    from lark import Lark, Token, UnexpectedInput

KEYWORDS = frozenset({"let", "in", "and", "or", "not"})
COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})

_SYNONYMS = {"||": "or", "&&": "and", "!": "not", "**": "pow"}
_BRACKETS = re.compile(r"#[^\n]*|[()\[\]]")
_HINTS = {
    "^": "write a power as a ** b",
    "?": "write a choice as where(condition, a, b)",
    ".": "a function has no prefix: write exp(x), not np.exp(x)",
    **dict.fromkeys(COMPARISONS, "a comparison has two sides: write 0 < x and x < 2"),
}

Form = Literal[
    "number", "string", "list", "name", "call", "derivative", "index", "reduction", "binding",
    "scoped", "assignment",
]  # fmt: skip


class Term(NamedTuple):
    """Operators are calls too. `args` are positions in the list."""

    form: Form
    text: str
    args: tuple[int, ...]
    at: Place
    batched: bool = False  # an index that starts with "..."


def parse(
    text: str, start: Literal["reference", "expression"], file: str | None = None
) -> list[Term]:
    from lark import UnexpectedInput

    _check_limits(text, file)
    try:
        tree = _parser().parse(text, start)
    except UnexpectedInput as error:
        raise _syntax_error(error, text, file) from None
    return _flatten(tree, file)


def number_of(text: str) -> int | float:
    """The value of a number term. It is an int if it is written as one and fits 64 bits."""
    if text[:2] in {"0x", "0X"}:
        value = int(text, 16)
        return value if value < 2**63 else float.fromhex(text) if value < 2**1023 else float("inf")
    digits = text.replace("_", "")
    return int(digits) if digits.isdigit() and len(digits) < 19 else float(digits)


@cache
def _parser() -> "Lark":
    from lark import Lark

    grammar = files("scellis.entities.grammar").joinpath("syntax.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=["reference", "expression"])


def _check_limits(text: str, file: str | None) -> None:
    if len(text) > SOURCE_BYTES:
        raise _refusal("limit", f"the text is over {SOURCE_BYTES} bytes", text, 0, file)
    depth = 0
    for match in _BRACKETS.finditer(text):
        depth += (match[0] in "([") - (match[0] in ")]")
        if depth > SOURCE_DEPTH:
            message = f"brackets are nested more than {SOURCE_DEPTH} levels deep"
            raise _refusal("limit", message, text, match.start(), file, "name parts with `let`")


def _syntax_error(error: "UnexpectedInput", text: str, file: str | None) -> ScellisError:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        return _refusal("record", "the expression ends too early", text, len(text.rstrip()), file)
    offset = error.pos_in_stream or 0
    found = str(token or text[offset])[:40]
    return _refusal("record", f"unexpected {found!r}", text, offset, file, _HINTS.get(found))


def _refusal(
    code: Code, message: str, text: str, offset: int, file: str | None, hint: str | None = None
) -> ScellisError:
    place = Place(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))
    return ScellisError.of(code, message, hint, place)


def _flatten(tree: Any, file: str | None) -> list[Term]:
    """List the tree in source order, children first."""
    order, pending = [], [tree]
    while pending:
        order.append(node := pending.pop())
        pending.extend(child for child in node.children if not isinstance(child, str))
    terms: list[Term] = []
    positions: dict[int, int] = {}
    for node in reversed(order):
        if node.data != "reference":
            tokens: list[Any] = [child for child in node.children if isinstance(child, str)]
            args = tuple(positions[id(each)] for each in node.children if not isinstance(each, str))
            positions[id(node)] = len(terms)
            terms.append(_term(str(node.data), tokens, args, terms, file))
    return terms


def _term(
    rule: Any, tokens: "Sequence[Token]", args: tuple[int, ...], terms: list[Term], file: str | None
) -> Term:
    if rule in {"reduction", "scoped", "assignment"}:  # These are named after their first part.
        return Term(rule, terms[args[0]].text, args, terms[args[0]].at)
    text, at = str(tokens[0]), Place(file, tokens[0].line, tokens[0].column)
    if rule == "string":
        return Term(rule, text[1:-1], args, at)
    if rule == "unary" and text in "+-":
        return Term("call", "neg" if text == "-" else "pos", args, at)
    if rule in {"unary", "binary"}:
        return Term("call", _SYNONYMS.get(text, text), args, at)
    return Term(rule, text, args, at, batched=len(tokens) > 1)
