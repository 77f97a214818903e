"""The registries that this machine has met: the key behind each URL, and each log's last head.

They are kept apart from the store, so that rebuilding the store forgets no key. A file is a
checksum line and JSON; a damaged one is refused, since ignoring it would trust a new key.
"""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from scellis.entities.errors import ScellisError
from scellis.entities.files import replacing

FOLDER = "registries/v1"


class _Address(NamedTuple):
    url: str
    key: str


class _Upstreams(NamedTuple):
    keys: dict[str, str]  # by URL


class Head(NamedTuple):
    size: int = 0
    root: bytes = b""


T = TypeVar("T", _Address, _Upstreams, Head)


def forget_hint(url: str) -> str:
    return f"if its operator confirms the change, run `scellis registry forget {url}`"


class KnownRegistries:
    def __init__(self, home: Path) -> None:
        self._folder = home / FOLDER

    def key(self, url: str) -> str | None:
        address = self._read(url, _Address, url)
        return address.key if address else None

    def urls(self, key: str) -> list[str]:
        """Where this key was met, for a hint."""
        addresses = []
        for path in self._folder.glob("[!.]*"):
            with suppress(msgspec.DecodeError):  # It is a file of another kind.
                body = path.read_bytes().partition(b"\n")[2]
                addresses.append(msgspec.json.decode(body, type=_Address))
        return sorted(each.url for each in addresses if each.key == key)

    def head(self, url: str, key: str, *, mirror: bool = False) -> Head:
        """A head belongs to the key, so a log can't be rolled back by moving it to another URL."""
        return self._read(_head_name(url, key, mirror), Head, url) or Head()

    def remember(self, url: str, key: str, head: Head, *, mirror: bool = False) -> None:
        if self.key(url) != key:
            self._write(url, _Address(url, key))
        if head.size > self.head(url, key, mirror=mirror).size:
            self._write(_head_name(url, key, mirror), head)

    def upstreams(self, url: str, key: str) -> dict[str, str]:
        """The keys, by URL, of the registries that this one was seen to hold copies of."""
        found = self._read(f"upstreams of {key}", _Upstreams, url)
        return found.keys if found else {}

    def remember_upstreams(self, url: str, key: str, keys: dict[str, str]) -> None:
        if (merged := keys | (known := self.upstreams(url, key))) != known:
            self._write(f"upstreams of {key}", _Upstreams(merged))

    def forget(self, url: str) -> bool:
        """Whether there was anything to forget."""
        known = self._path(url).exists()
        try:
            if key := self.key(url):
                own = self._path(_head_name(url, key, True))  # A mirror's origin keeps its head.
                (own if own.exists() else self._path(key)).unlink(missing_ok=True)
                self._path(f"upstreams of {key}").unlink(missing_ok=True)
        except ScellisError:
            pass  # The file is damaged, which is one reason to be here.
        self._path(url).unlink(missing_ok=True)
        return known

    def _path(self, name: str) -> Path:
        return self._folder / sha256(name.encode()).hexdigest()

    def _read(self, name: str, kind: type[T], url: str) -> T | None:
        path = self._path(name)
        try:
            checksum, _, body = path.read_bytes().partition(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            return None
        if checksum != _checksum(name, body):
            message = f"{path}, which records the registry at {url}, is damaged"
            hint = f"run `scellis registry forget {url}`, or delete that file"
            raise ScellisError.of("integrity", message, hint)
        return msgspec.json.decode(body, type=kind)

    def _write(self, name: str, value: _Address | _Upstreams | Head) -> None:
        body = msgspec.json.encode(value)
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(name)) as stream:
            stream.write(_checksum(name, body) + b"\n" + body)


def _head_name(url: str, key: str, mirror: bool) -> str:
    return f"{key} at {url}" if mirror else key


def _checksum(name: str, body: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + body).hexdigest().encode()
