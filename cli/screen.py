"""The one way to the terminal. Whoever prints, logs or raises, no control character passes."""

import sys
from typing import IO, Any

from scellis.entities.terminal import printable


def screen_streams() -> None:
    """For the rest of the process, so that it holds for a traceback too."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _Screened):
            setattr(sys, name, _Screened(stream))


class _Screened:
    """A stream of text, or its `buffer`, which takes UTF-8."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _Screened(found) if name == "buffer" else found

    def write(self, data: str | bytes) -> int:
        if isinstance(data, str):
            encoding = getattr(self._stream, "encoding", None) or "utf-8"
            self._stream.write(
                printable(data).encode(encoding, "backslashreplace").decode(encoding)
            )
        else:
            self._stream.write(_screened_bytes(bytes(data)))
        return len(data)

    def writelines(self, lines: list[Any]) -> None:
        for line in lines:
            self.write(line)


_PLAIN = bytes([*b"\t\n", *range(0x20, 0x7F)])


def _screened_bytes(data: bytes) -> bytes:
    if not data.translate(None, _PLAIN):  # A large answer in JSON is mostly numbers.
        return data
    return printable(data.decode(errors="surrogateescape")).encode()
