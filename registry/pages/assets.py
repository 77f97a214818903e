"""Static files, at addresses that change with their content and so can be cached for good."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from starlette.responses import Response

from scellis.entities.errors import ScellisError

ASSETS_PATH = "/static/{stamp}/{name}"

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOR_GOOD = "public, max-age=31536000, immutable"


class Assets:
    """One stamp covers all the files, so a module can import another by its relative name."""

    def __init__(self, folders: Iterable[Path]) -> None:
        paths = (path for folder in folders for path in sorted(folder.iterdir()))
        self._files = {
            path.name: (path.read_bytes(), _MEDIA_TYPES[path.suffix])
            for path in paths
            if path.suffix in _MEDIA_TYPES
        }
        self._stamp = hashlib.sha256(repr(self._files).encode()).hexdigest()[:12]
        self._urls = {
            name: ASSETS_PATH.format(stamp=self._stamp, name=name) for name in self._files
        }

    def url(self, name: str) -> str:
        return self._urls[name]

    def response(self, stamp: str, name: str) -> Response:
        """Another stamp is from a replica of another version: it is answered, but not for good."""
        if name not in self._files:
            raise ScellisError.of("unresolved", f"there is no static file {name!r:.200}")
        data, media_type = self._files[name]
        headers = {
            "Cache-Control": _FOR_GOOD if stamp == self._stamp else "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        return Response(data, headers=headers, media_type=media_type)
