"""Reading the text files that users write, so that line ends and a BOM make no difference."""

import codecs
import io
from pathlib import Path
from typing import NamedTuple

from scellis.entities.errors import Code, Place, ScellisError
from scellis.entities.limits import MIB


class Span(NamedTuple):
    """Some characters on one line. Lines and columns count from 1."""

    line: int
    column: int
    length: int


def read_text(path: str | Path, shown: str, limit: int, code: Code = "record") -> str:
    """The text of a UTF-8 file, which errors call `shown`."""
    return decode_text(read_bytes(path, shown, limit, code), shown, code)


def read_bytes(path: str | Path, shown: str, limit: int, code: Code = "record") -> bytes:
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 (a Path costs more than this)
            refuse_past(stream.seek(0, io.SEEK_END), limit, shown)
            stream.seek(0)
            return stream.readall()
    except OSError as error:
        raise ScellisError.of(code, f"can't be read: {error.strerror}", at=Place(shown)) from None


def decode_text(data: bytes, shown: str, code: Code = "record") -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        place = Place(shown, error.object.count(b"\n", 0, error.start) + 1)
        message = f"not UTF-8 text: it has the byte {error.object[error.start]:#04x}"
        raise ScellisError.of(code, message, "save the file as UTF-8", place) from None


def encode_like(original: bytes, text: str) -> bytes:
    """Edited text, with the line ends and the BOM that its file had."""
    text = text.replace("\n", "\r\n") if b"\r\n" in original else text
    return text.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8")


def refuse_past(size: int, limit: int, shown: str) -> None:
    if size > limit:
        message = f"it has {size:,} bytes, and the limit for such a file is {limit // MIB} MiB"
        raise ScellisError.of("limit", message, "split it", Place(shown))
