"""Source text as highlighted HTML, in bounded time whatever its size."""

from functools import cache, lru_cache
from typing import NamedTuple

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer, RegexLexer, words
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from scellis.entities.grammar.syntax import KEYWORDS

COLOURED = 6 * 1024  # characters; Pygments' time grows faster than the text on some input
SHOWN = 64 * 1024

_LANGUAGES = {".js": "javascript", ".wgsl": "wgsl", ".yaml": "yaml", ".ref": "reference"}


class Listing(NamedTuple):
    html: Markup
    lines: int
    cut: bool  # whether the text goes on past what is shown


class ReferenceLexer(RegexLexer):
    """The tokens of syntax.lark."""

    tokens = {
        "root": [
            (r"\s+", Text),
            (r"#.*", Comment),
            (words(sorted(KEYWORDS), suffix=r"\b"), Keyword),
            (r"(sum|prod|min|max)(?=\[)", Keyword),
            (r"[A-Za-z_]\w*'?(?=\()", Name.Function),
            (r"\$?[A-Za-z_]\w*", Name),
            (r"0[xX][0-9a-fA-F]+|(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][+-]?\d+)?", Number),
            (r"\"[^\"\n]*\"|'[^'\n]*'", String),
            (r"[-+*/%<>=!&|]+", Operator),
            (r".", Punctuation),
        ]
    }


def listing(name: str, text: str) -> Listing:
    """The language follows from the suffix of `name`."""
    head = text[:COLOURED]
    if len(text) > COLOURED:
        head = head[: head.rfind("\n") + 1]
    language = _LANGUAGES[name[name.rfind(".") :]]
    html = _coloured(head, language) + escape(text[len(head) : SHOWN])
    return Listing(html, text.count("\n") + (not text.endswith("\n")), len(text) > SHOWN)


def compile_lexers() -> None:
    for language in _LANGUAGES.values():
        _coloured("", language)


@lru_cache(512)
def _coloured(text: str, language: str) -> Markup:
    return Markup(highlight(text, _lexer(language), _formatter()))  # Pygments escapes the text.


@cache
def _lexer(language: str) -> Lexer:
    verbatim = {"stripnl": False, "ensurenl": False}
    if language == "reference":
        return ReferenceLexer(**verbatim)
    return get_lexer_by_name(language, **verbatim)


@cache
def _formatter() -> "HtmlFormatter[str]":
    return HtmlFormatter(nowrap=True, classprefix="t-")
