"""Bearer tokens. Each is bound to one URL by its user; no file of a workspace can name one."""

import os
import re
from contextlib import suppress
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from scellis.entities.errors import ScellisError
from scellis.entities.files import replacing
from scellis.registry.protocol.routes import normal_url

FOLDER = "tokens/v1"
TOKEN_LENGTH = 8192
_TOKEN = re.compile(f"[!-~]{{1,{TOKEN_LENGTH}}}")


class Tokens:
    """URLs are in their normal spelling."""

    def __init__(self, home: Path) -> None:
        self._folder = home / FOLDER

    def get(self, url: str) -> str | None:
        token, chosen = os.environ.get("SCELLIS_TOKEN"), os.environ.get("SCELLIS_REGISTRY")
        if token and chosen and normal_url(chosen) == url:
            return checked_token(token, url, "SCELLIS_TOKEN")
        path = self._path(url)
        try:
            if os.name == "posix" and path.stat().st_mode & 0o077:
                message = f"other users have access to the token {path}"
                raise ScellisError.of("forbidden", message, f"run `chmod 600 {path}`")
            return checked_token(path.read_text("latin-1"), url, str(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def save(self, url: str, token: str) -> None:
        token = checked_token(token, url, "the input")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(self._path(url), mode=0o600) as stream:
            stream.write(token.encode())

    def drop(self, url: str) -> bool:
        """Whether there was one."""
        with suppress(FileNotFoundError):
            self._path(url).unlink()
            return True
        return False

    def _path(self, url: str) -> Path:
        return self._folder / sha256(url.encode()).hexdigest()


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def checked_token(token: str, url: str, source: str) -> str:
    if not _TOKEN.fullmatch(token := token.strip()):
        hint = f"a token is 1 to {TOKEN_LENGTH:,} ASCII characters without spaces"
        raise ScellisError.of("input", f"{source} doesn't hold a token", hint)
    if url.startswith("http:") and not is_loopback(url):
        message = f"a token is never sent to {url}, since anyone on the way could read it"
        raise ScellisError.of("forbidden", message, "use the registry's https URL")
    return token
