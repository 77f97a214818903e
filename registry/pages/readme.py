"""An author's Markdown as HTML that loads nothing and runs nothing."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

README_CHARACTERS = 20_000

_SCHEMES = ("http", "https", "mailto")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def markdown(text: str) -> Markup:
    """Its headings start at h3, below those of the page."""
    tokens = _MARKDOWN.parse(text[:README_CHARACTERS])
    for token in tokens:
        _tame_block(token)
        if token.children:
            token.children = list(_tamed_inline(token.children))
    html = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return Markup(html.replace("<pre>", '<pre tabindex="0">'))


def _tame_block(token: Token) -> None:
    if token.type in ("heading_open", "heading_close"):
        token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    elif token.type == "table_open":
        token.attrs["tabindex"] = "0"
    elif style := token.attrs.pop("style", None):  # a cell's alignment, which the policy refuses
        token.attrs["class"] = str(style).removeprefix("text-align:")


def _tamed_inline(tokens: list[Token]) -> Iterator[Token]:
    """An image becomes its description. A link that is relative, or has an odd scheme, its text."""
    kept = False
    for token in tokens:
        if token.type == "link_open":
            kept = urlsplit(str(token.attrs["href"])).scheme in _SCHEMES
            token.attrs["rel"] = "nofollow ugc noreferrer"
        if token.type == "image":
            yield Token("text", "", 0, content=f"[{token.content or 'image'}]")
        elif kept or token.type not in ("link_open", "link_close"):
            yield token
