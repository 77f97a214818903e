"""Templates made into pages in which authored text stays text.

Two guards stand behind each other: every value is escaped, and the browser is told to run and
load nothing but this server's own files.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from scellis.entities.names import owner_of
from scellis.entities.terminal import printable
from scellis.registry.pages import addresses
from scellis.registry.pages.assets import Assets

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # `innerHTML` and its like throw
    "trusted-types 'none'",
)
PAGE_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Site:
    """The `templates` and `static` of the catalog, and of any further folders."""

    def __init__(self, *folders: Path) -> None:
        folders = (Path(__file__).parent, *folders)
        self.assets = Assets(folder / "static" for folder in folders)
        self._templates = Environment(
            loader=FileSystemLoader([folder / "templates" for folder in folders]),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=_visible,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals.update(
            static=self.assets.url,
            entity_url=addresses.entity_url,
            pack_url=addresses.pack_url,
            owner_url=addresses.owner_url,
            search_url=addresses.search_url,
            owner_of=owner_of,
        )
        self._templates.filters.update(utc=_utc, counted=_counted)

    def compile(self) -> None:
        for name in self._templates.list_templates():
            self._templates.get_template(name)

    def page(
        self,
        template: str,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        /,
        **values: object,
    ) -> HTMLResponse:
        text = self._templates.get_template(template).render(values)
        return HTMLResponse(text, status, {**PAGE_HEADERS, **(headers or {})})


@cache
def catalog() -> Site:
    return Site()


def _visible(value: object) -> object:
    """Control characters, and those that reorder the text around them, are spelled out."""
    if not isinstance(value, str):
        return value
    text = "\t".join(map(printable, str(value).replace("\r\n", "\n").split("\t")))
    return Markup(text) if isinstance(value, Markup) else text


def _utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _counted(number: int, one: str = "", many: str = "") -> str:
    """As in `1,204 Packs`."""
    noun = one if number == 1 or not one else many or f"{one}s"
    return f"{number:,} {noun}".rstrip()
