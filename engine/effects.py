"""The five effects, carried out by the supervisor for a worker that can't have them itself."""

import codecs
import os
import random
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from scellis.engine.consent import Chain, Consent
from scellis.entities.errors import ScellisError
from scellis.entities.files import replacing
from scellis.entities.limits import MIB
from scellis.entities.trust import Effect, lowest
from scellis.resolver.closure import Closure

READ_BYTES = 64 * MIB
REDIRECTS = 10
_CAREFUL = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
# Python has these codecs too. They give lone surrogates, or take quadratic time.
_NO_CHARSETS = {"utf-7", "unicode-escape", "raw-unicode-escape", "idna", "punycode"}
_PORTS = {"http": 80, "https": 443}


class _Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str

    @property
    def text(self) -> str:
        from email.message import Message

        headers = Message()
        headers["Content-Type"] = self.content_type
        charset = headers.get_content_charset("utf-8")
        with suppress(LookupError):
            if (codec := codecs.lookup(charset).name) not in _NO_CHARSETS:
                return self.body.decode("utf-8-sig" if codec == "utf-8" else codec, "replace")
        raise ValueError(f"the answer's charset {charset!r} is unknown")


def checked_chain(closure: Closure, root: str, pins: Sequence[str], effect: Effect) -> Chain:
    """Hold what the worker says about a caller against the closure."""
    uses = (
        any(use.pin == callee for use in closure.nodes[caller].entity.uses.values())
        for caller, callee in pairwise(pins)
    )
    if pins[0] != root or not all(uses) or effect not in closure.nodes[pins[-1]].entity.effects:
        message = f"{pins[-1]} uses `{effect}`, which it doesn't declare"
        raise ScellisError.of("effects", message, f"add {effect} to its `effects`")
    return Chain(tuple(pins), lowest(closure.nodes[pin].trust for pin in pins))


def perform(
    effect: Effect, arguments: Sequence[Any], chain: Chain, consent: Consent, seconds: float
) -> Any:
    if effect in ("clock", "random"):
        consent.check(effect, chain)
        return time.time_ns() // 1_000_000 if effect == "clock" else random.SystemRandom().random()
    try:
        if effect == "net":
            deadline = time.monotonic() + seconds
            answer = _within(seconds, lambda: _fetch(arguments[0], chain, consent, deadline))
            form = "bytes" if arguments[1] == "bytes" else "text"
            return {"status": answer.status, form: answer.body if form == "bytes" else answer.text}
        path = consent.checked_path(effect, arguments[0], chain)
        with _held(path, lambda moved: consent.checked_path(effect, moved, chain)) as held:
            if effect == "fs.write":
                return _write(held, arguments[1])
            data = _read(held, lambda status: consent.check_opened(status, path, chain))
        return data if arguments[1] == "bytes" else data.decode("utf-8-sig")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        message = f"`{effect}` of {arguments[0]!r} failed: {cause}"
        no_folder = effect == "fs.write" and isinstance(error, FileNotFoundError)
        hint = "create its folder first: ctx.writeFile makes none" if no_folder else None
        raise ScellisError.of("failed", message, hint) from None


def _within(seconds: float, work: Callable[[], Any]) -> Any:
    """A socket's timeout bounds neither a name lookup nor a server that trickles its answer."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(min(seconds, threading.TIMEOUT_MAX))
    except TimeoutError:
        message = "stopped at the time limit, while waiting for a server"
        raise ScellisError.of("limit", message, "allow more time with --timeout") from None


def _fetch(url: str, chain: Chain, consent: Consent, deadline: float) -> _Answer:
    for _ in range(REDIRECTS + 1):
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or not parts.hostname or not url.isprintable():
            raise ValueError(f"{url!r} is not an http or https URL")
        port = parts.port or _PORTS[parts.scheme]
        consent.check_host(parts.hostname, port, chain)
        # The request goes to the very host and port that were checked: no second parser sees them.
        target = f"/{parts.path.removeprefix('/')}{'?' if parts.query else ''}{parts.query}"
        reached = partial(consent.check_address, parts.hostname, port, chain)
        answer = _get(parts.scheme, parts.hostname, port, target, deadline, reached)
        if isinstance(answer, _Answer):
            return answer
        url = urljoin(url, answer)
    raise ScellisError.of("limit", f"a fetch follows at most {REDIRECTS} redirects")


def _get(
    scheme: str, host: str, port: int, target: str, deadline: float, reached: Callable[[str], None]
) -> str | _Answer:
    """One request: where it redirects to, or else its answer."""
    import urllib3

    class Connection(urllib3.connection.HTTPConnection):
        def connect(self) -> None:
            super().connect()
            reached(self.sock.getpeername()[0])

    class PlainPool(urllib3.HTTPConnectionPool):
        ConnectionCls = Connection

    # Over HTTPS, a certificate shows that the server goes by that name.
    kind = urllib3.HTTPSConnectionPool if scheme == "https" else PlainPool
    timeout = min(max(deadline - time.monotonic(), 0) + 1, threading.TIMEOUT_MAX)
    body = bytearray()
    try:
        with (
            kind(host, port, timeout=timeout, retries=False) as pool,
            pool.urlopen("GET", target, redirect=False, preload_content=False) as response,
        ):
            if location := response.get_redirect_location():
                return location
            while chunk := response.read1(MIB, decode_content=True):
                body += chunk
                _refuse_past(len(body), "an answer")
                if time.monotonic() > deadline:
                    raise TimeoutError
    except urllib3.exceptions.HTTPError as error:
        raise ValueError(error.__cause__ or error) from None
    return _Answer(response.status, bytes(body), response.headers.get("Content-Type", ""))


@contextmanager
def _held(path: Path, check: Callable[[str], object]) -> Iterator[Path]:
    """`path` by way of its open folder, so that no link can come between check and use."""
    if sys.platform != "linux":
        yield path
        return
    descriptor = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        folder = Path(f"/proc/self/fd/{descriptor}")
        if (found := folder.readlink()) != path.parent:
            check(str(found / path.name))
        yield folder / path.name
    finally:
        os.close(descriptor)


def _read(path: Path, check: Callable[[os.stat_result], None]) -> bytes:
    _refuse_unless_file(path.lstat())
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _CAREFUL)) as stream:
        _refuse_unless_file(status := os.fstat(stream.fileno()))
        check(status)
        data = stream.read(READ_BYTES + 1)
    _refuse_past(len(data), "a file")
    return data


def _write(path: Path, content: str | bytes) -> None:
    if os.path.lexists(path):
        _refuse_unless_file(path.lstat())
    with replacing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def _refuse_unless_file(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):  # A pipe or a device could block the supervisor.
        raise ValueError("it is not a regular file")


def _refuse_past(size: int, what: str) -> None:
    if size > READ_BYTES:
        raise ScellisError.of(
            "limit", f"{what} that a body reads has at most {READ_BYTES // MIB} MiB"
        )
