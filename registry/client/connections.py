"""The way to a registry: direct or through a proxy, and paced from the first byte of an answer."""

import http.client
import io
import socket
import time
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.registry.client.dialling import dialled, proxy_is_set
from scellis.registry.client.tokens import is_loopback

SILENCE_SECONDS = 30
SLOWEST_BYTES_A_SECOND = 16 * 1024
HEADER_BYTES = MIB // 4


class OverrunError(Exception):
    """An answer is past a limit. The text completes a sentence about its sender."""


def pool_for(url: str) -> urllib3.PoolManager:
    options: dict[str, Any] = {"retries": False, "blocksize": MIB}
    try:
        if proxy := proxy_for(url):
            parts = urllib3.util.parse_url(proxy)
            headers = urllib3.make_headers(proxy_basic_auth=parts.auth and unquote(parts.auth))
            bare = parts._replace(auth=None).url  # which errors may quote
            pool: urllib3.PoolManager = urllib3.ProxyManager(bare, proxy_headers=headers, **options)
        else:
            pool = urllib3.PoolManager(**options)
    except ValueError:  # Its message could quote a password.
        hint = "set HTTPS_PROXY, HTTP_PROXY or ALL_PROXY like http://proxy.example:3128"
        raise ScellisError.of("input", f"the proxy for {url} is not an HTTP URL", hint) from None
    pool.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return pool


def proxy_for(url: str) -> str | None:
    if not proxy_is_set():
        return None
    from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

    proxies, parts = getproxies_environment(), urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass_environment(parts.netloc, proxies):
        return None
    for exempt in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(parts.hostname or "") in ip_network(exempt.strip(), strict=False):
                return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    # Another machine's loopback is not the one that is meant.
    return None if is_loopback(url) and not is_loopback(proxy) else proxy


class _Paced(io.RawIOBase):
    """Each byte buys a little more time, so a trickle ends while a slow line doesn't."""

    def __init__(self, raw: io.RawIOBase, patience: float) -> None:
        self._raw, self._deadline = raw, time.monotonic() + patience
        self._room: float = HEADER_BYTES

    def start_body(self) -> None:
        self._deadline, self._room = time.monotonic() + SILENCE_SECONDS, float("inf")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._raw.readinto(buffer) or 0
        self._deadline += size / SLOWEST_BYTES_A_SECOND
        self._room -= size
        if size and time.monotonic() > self._deadline:
            rate = f"{SLOWEST_BYTES_A_SECOND:,} bytes a second"
            raise OverrunError(f"sends less than the slowest rate allowed, {rate}")
        if self._room < 0:
            raise OverrunError(f"sends more than {HEADER_BYTES:,} bytes of headers")
        return size

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        raw = self.fp.detach()
        self._paced = _Paced(raw, sock.gettimeout() or SILENCE_SECONDS)
        self.fp = io.BufferedReader(self._paced, HEADER_BYTES // 4)

    def begin(self) -> None:
        super().begin()
        self._paced.start_body()


class _Connection(HTTPConnection):
    response_class = _Response

    def _new_conn(self) -> socket.socket:
        # urllib3 has no public way to take a socket; its own SOCKS classes override this too.
        return dialled((self.host, self.port)) or super()._new_conn()


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection
