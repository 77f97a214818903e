"""What a viewer gives, as a picture that is safe to save, open or put into a web page.

A viewer is anyone's code. Its SVG may hold only the elements and attributes listed here, which
run nothing and fetch nothing, and only syntax that XML and HTML parsers read alike. Anything else
is refused, never cleaned.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB

PICTURE_BYTES = 64 * MIB
MOST_DEPTH = 100
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_SVG = "http://www.w3.org/2000/svg"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ELEMENTS = _words("""
    svg g defs title desc path rect circle ellipse line polyline polygon text tspan image
    linearGradient radialGradient stop clipPath
""")
_ONLY_TEXT = ("title", "desc")  # In a web page, an element inside these would be HTML.
_ATTRIBUTES = _words("""
    id version viewBox preserveAspectRatio role transform width height x y x1 y1 x2 y2 dx dy cx cy
    fx fy r rx ry d points offset gradientUnits gradientTransform clipPathUnits clip-path clip-rule
    color opacity fill fill-opacity fill-rule stop-color stop-opacity stroke stroke-width
    stroke-opacity stroke-linecap stroke-linejoin stroke-miterlimit stroke-dasharray
    stroke-dashoffset font-family font-size font-style font-weight letter-spacing text-anchor
    dominant-baseline shape-rendering image-rendering vector-effect
""")
# Values are read as CSS, where only a function can fetch, and an escape could hide its name.
_SAFE_FUNCTION = re.compile(
    r"(?<![\w-])(?:url\(#[\w-]+\)|(?:rgba?|hsla?|matrix|translate|scale|rotate|skew[XY]) ?\()"
)
_EMBEDDED_PNG = re.compile(r"data:image/png;base64,[A-Za-z0-9+/]*={0,2}")
_HINT = "an SVG may hold only shapes, text, gradients, clips and embedded PNGs"


class Picture(NamedTuple):
    data: bytes
    suffix: str  # ".svg" or ".png"

    @property
    def media_type(self) -> str:
        return "image/svg+xml" if self.suffix == ".svg" else "image/png"


def picture_of(outputs: Mapping[str, object]) -> Picture:
    """The outputs of a viewer's run as a picture. Refuses one that isn't inert."""
    match list(outputs.items()):
        case [("svg" | "png" as form, str() | bytes() as value)]:
            data = value.encode() if isinstance(value, str) else value
        case _:
            raise ScellisError.of("failed", "a viewer gives one output, `svg` or `png`")
    if len(data) > PICTURE_BYTES:
        raise ScellisError.of("limit", f"a picture has at most {PICTURE_BYTES // MIB} MiB")
    if form == "svg":
        _SvgCheck().run(data)
    elif not data.startswith(_PNG):
        raise ScellisError.of("failed", "the viewer's output `png` is not a PNG")
    return Picture(data, f".{form}")


class _SvgCheck:
    def __init__(self) -> None:
        self._open: list[str] = []
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.StartElementHandler = self._start
        parser.EndElementHandler = lambda _: self._open.pop()
        parser.XmlDeclHandler = self._declaration
        parser.StartDoctypeDeclHandler = lambda *_: self._refuse("has a DOCTYPE")
        parser.ProcessingInstructionHandler = lambda *_: self._refuse("has an instruction")
        parser.CommentHandler = lambda _: self._refuse("has a comment")
        parser.StartCdataSectionHandler = lambda: self._refuse("has a CDATA section")

    def run(self, data: bytes) -> None:
        if b"\0" in data:  # Expat would take it for UTF-16.
            self._refuse("is not UTF-8 text")
        try:
            self._parser.Parse(data, True)
        except expat.ExpatError as error:
            self._refuse(f"is not XML: {expat.ErrorString(error.code)}")

    def _declaration(self, _version: str, encoding: str | None, _standalone: int) -> None:
        if (encoding or "utf-8").lower() != "utf-8":
            self._refuse("is not UTF-8 text")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and (tag != "svg" or "xmlns" not in attributes):
            self._refuse(f'must start with <svg xmlns="{_SVG}">')
        if tag not in _ELEMENTS:
            self._refuse(f"has the element {tag!r:.60}")
        if self._open and self._open[-1] in _ONLY_TEXT:
            self._refuse(f"has an element inside <{self._open[-1]}>")
        if len(self._open) == MOST_DEPTH:
            raise ScellisError.of("limit", f"an SVG nests at most {MOST_DEPTH} elements deep")
        for name, value in attributes.items():
            if not _is_inert(tag, name, value):
                self._refuse(f"has {f'{name}={value!r}':.80} on <{tag}>")
        self._open.append(tag)

    def _refuse(self, fault: str) -> NoReturn:
        message = (
            f"the viewer's SVG is refused: at line {self._parser.CurrentLineNumber} it {fault}"
        )
        raise ScellisError.of("failed", message, _HINT)


def _is_inert(tag: str, name: str, value: str) -> bool:
    if name == "xmlns":
        return value == _SVG
    if name == "href":
        return tag == "image" and bool(_EMBEDDED_PNG.fullmatch(value))
    if name == "aria-label":
        return True
    return name in _ATTRIBUTES and not re.search(r"[(\\]", _SAFE_FUNCTION.sub("", value))
