"""An author's Markdown as HTML that loads nothing and runs nothing."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from scellis.entities.blobs import Blobs

README_CHARACTERS = 20_000

# Markdown can repeat one link's address, and fill in a table's cells, far beyond its own length.
_TOKENS, _ADDRESS_CHARACTERS = 10_000, 500
_SCHEMES = ("http://", "https://", "mailto:")
_CUT = Markup('<p class="notice">This is its beginning. The Pack holds the whole file.</p>')
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def readme_of(extras: Mapping[str, str], read: Blobs) -> Markup | None:
    """A Pack's README. One that is named for another format is shown as it is written."""
    for name in sorted(extras, key=lambda name: (not name.lower().endswith(".md"), len(name))):
        if name.lower().startswith("readme"):
            text = read(extras[name]).decode("utf-8-sig", "replace")
            return _verbatim(text) if name.lower().endswith((".txt", ".rst")) else markdown(text)
    return None


def markdown(text: str) -> Markup:
    """Its headings start at h3, below those of the page."""
    return _rendered(text[:README_CHARACTERS]) + _cut_notice(text)


def _verbatim(text: str) -> Markup:
    return Markup('<pre tabindex="0">{}</pre>').format(text[:README_CHARACTERS]) + _cut_notice(text)


def _cut_notice(text: str) -> Markup:
    return _CUT if len(text) > README_CHARACTERS else Markup()


@lru_cache(maxsize=64)
def _rendered(text: str) -> Markup:
    tokens = _MARKDOWN.parse(text)
    if len(tokens) > _TOKENS:
        return _verbatim(text)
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
            address = str(token.attrs["href"])
            kept = len(address) <= _ADDRESS_CHARACTERS and address.lower().startswith(_SCHEMES)
            token.attrs = {"href": address, "rel": "nofollow ugc noreferrer"}
        if token.type == "image":
            yield Token("text", "", 0, content=f"[{token.content or 'image'}]")
        elif kept or token.type not in ("link_open", "link_close"):
            yield token
