"""Reading the text files that users write, so that line ends and a BOM make no difference."""

import io
from pathlib import Path

from scellis.entities.errors import Code, Place, ScellisError
from scellis.entities.limits import MIB


def read_text(path: str | Path, shown: str, limit: int, code: Code = "record") -> str:
    """The text of a UTF-8 file, which errors call `shown`."""
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 (a Path costs more than this)
            refuse_past(stream.seek(0, io.SEEK_END), limit, shown)
            stream.seek(0)
            data = stream.readall()
    except OSError as error:
        raise ScellisError.of(code, f"can't be read: {error.strerror}", at=Place(shown)) from None
    return decode_text(data, shown, code)


def decode_text(data: bytes, shown: str, code: Code = "record") -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        place = Place(shown, error.object.count(b"\n", 0, error.start) + 1)
        message = f"not UTF-8 text: it has the byte {error.object[error.start]:#04x}"
        raise ScellisError.of(code, message, "save the file as UTF-8", place) from None


def refuse_past(size: int, limit: int, shown: str) -> None:
    if size > limit:
        message = f"it has {size:,} bytes, and the limit for such a file is {limit // MIB} MiB"
        raise ScellisError.of("limit", message, "split it", Place(shown))
