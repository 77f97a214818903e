"""`ctx.decode` and `ctx.encode`: file formats, by libraries that run in the worker.

Each function takes the value, then the options of its format by name. A tensor is an array here.
"""

import csv
import inspect
import io
import warnings
from array import array as typed_list
from collections.abc import Callable, Mapping
from itertools import islice
from tokenize import TokenError
from typing import Any
from xml.etree import ElementTree

import numpy as np

from scellis.entities.errors import ScellisError
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.tensors import Array

MOST_PIXELS = 2**25
_SVG = "http://www.w3.org/2000/svg"


def _decode_text(data: bytes, *, charset: str = "utf-8-sig") -> str:
    try:
        return data.decode(charset)
    except UnicodeDecodeError as error:
        message = f"can't decode this as {error.encoding}: {error.reason} at byte {error.start:,}"
        hint = 'save it as UTF-8, or give its `charset` to ctx.decode("text")'
        raise ScellisError.of("input", message, hint) from None


def _encode_text(text: str, *, charset: str = "utf-8") -> bytes:
    return text.encode(charset)


def _decode_raw(data: bytes, *, dtype: str = "f32", shape: Any = -1) -> Array:
    kind = np.uint8 if dtype == "u8" else NUMPY_DTYPES.get(dtype)  # type: ignore[call-overload]
    if kind is None:
        raise ValueError(f"{dtype!r} is not one of u8, {', '.join(NUMPY_DTYPES)}")
    stored = np.dtype(np.uint8 if dtype == "bool" else kind).newbyteorder("<")
    return np.frombuffer(data, stored).reshape(shape).astype(kind)


def _encode_raw(array: Array) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _decode_rows(data: bytes, *, delimiter: str = ",") -> list[list[str]]:
    lines = io.StringIO(_decode_text(data), newline="")
    return list(csv.reader(lines, delimiter=delimiter, strict=True))


def _encode_rows(rows: list[Any], *, delimiter: str = ",") -> bytes:
    if not all(isinstance(row, list) for row in rows):
        raise ValueError("each row must be a list")
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _decode_csv(data: bytes, *, delimiter: str = ",", skip: int = 0) -> Array:
    lines = io.StringIO(_decode_text(data), newline="")
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    cells, width, blank = typed_list("d"), 0, 0
    try:
        for row in islice(reader, skip, None):
            if not row:
                blank = blank or reader.line_num
            elif len(row) != (width := width or len(row)):
                raise ValueError(f"it has {len(row)} cell(s), but the first row has {width}")
            cells.extend(map(_number, row))
    except (ValueError, csv.Error) as error:
        hint = None if len(cells) > width else "check `delimiter`; `skip=1` leaves out a header"
        raise _bad_line(reader.line_num, str(error), hint) from None
    if blank and width == 1:  # There, a blank line can't be told from a missing value.
        raise _bad_line(blank, "its cell is empty", "write nan for a missing value")
    return np.array(cells).reshape(-1, width or 1)


def _number(cell: str) -> float:
    try:
        if "_" not in cell:  # Python would read 1_0 as 10.
            return float(cell)
    except ValueError:
        pass
    raise ValueError(f"{cell!r:.60} is not a number")


def _bad_line(line: int, fault: str, hint: str | None) -> ScellisError:
    return ScellisError.of("input", f"can't decode line {line} as csv: {fault}", hint)


def _encode_csv(array: Array, *, delimiter: str = ",") -> bytes:
    if array.ndim != 2:
        raise ValueError(f"a table has two dimensions, not {array.ndim}")
    numbers = array.astype(np.uint8) if array.dtype == bool else array
    return _encode_rows(numbers.astype(str).tolist(), delimiter=delimiter)


def _decode_npy(data: bytes) -> Array:
    array: Array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it holds {array.dtype}, not real numbers")
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _encode_npy(array: Array) -> bytes:
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def _decode_png(data: bytes) -> Array:
    from PIL import PngImagePlugin

    with PngImagePlugin.PngImageFile(io.BytesIO(data)) as image:
        _refuse_past(image.width * image.height)
        if image.mode == "I;16":
            return np.atleast_3d(np.asarray(image, np.float32) / 65535)
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        pixels = np.asarray(image.convert(mode + "A" * image.has_transparency_data), np.float32)
    return np.atleast_3d(pixels / 255)


def _encode_png(array: Array, *, low: float = 0, high: float = 1) -> bytes:
    from PIL import Image

    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        shape = list(array.shape)
        raise ValueError(f"an image is [H, W] or [H, W, 1 to 4], and not empty, but got {shape}")
    if not low < high:
        raise ValueError("`low` must be below `high`")
    _refuse_past(pixels.shape[0] * pixels.shape[1])
    levels = np.nan_to_num((pixels.astype(np.float64) - low) / (high - low)).clip(0, 1)
    octets = np.rint(levels * 255).astype(np.uint8)
    image = Image.fromarray(octets[..., 0] if octets.shape[2] == 1 else octets)
    image.save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def _refuse_past(pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise ScellisError.of("limit", f"a PNG has at most {MOST_PIXELS:,} pixels, not {pixels:,}")


def _encode_svg(tree: list[Any]) -> bytes:
    root = _element(tree)
    root.set("xmlns", _SVG)
    return ElementTree.tostring(root, "unicode").encode()


def _element(tree: Any) -> ElementTree.Element:
    match tree:
        case [str(tag), dict(attributes), *children]:
            element = ElementTree.Element(tag, {k: _xml_text(v) for k, v in attributes.items()})
        case _:
            raise ValueError(f"an element is [tag, attributes, ...children], not {tree!r:.60}")
    if len(children) == 1 and not isinstance(children[0], list):
        element.text = _xml_text(children[0])
    else:
        element.extend([_element(child) for child in children])
    return element


def _xml_text(value: object) -> str:
    """XML has no way to write most control characters."""
    return "".join(each if each.isprintable() else " " for each in str(value))


# For each format: its decoder, what its encoder takes, and the encoder.
_FORMATS: dict[str, tuple[Callable[..., Any] | None, type, Callable[..., bytes]]] = {
    "text": (_decode_text, str, _encode_text),
    "raw": (_decode_raw, np.ndarray, _encode_raw),
    "rows": (_decode_rows, list, _encode_rows),
    "csv": (_decode_csv, np.ndarray, _encode_csv),
    "npy": (_decode_npy, np.ndarray, _encode_npy),
    "png": (_decode_png, np.ndarray, _encode_png),
    "svg": (None, list, _encode_svg),
}
_WORDS = {bytes: "a Uint8Array", str: "a string", list: "a list", np.ndarray: "a tensor"}
UNREADABLE = (
    *(ValueError, TypeError, LookupError, ArithmeticError, RecursionError, MemoryError),
    *(OSError, EOFError, SyntaxError, TokenError, csv.Error),
)
"""What NumPy, Pillow and the standard library raise over bytes that they can't make sense of."""


def convert(method: str, form: str, value: Any, options: Mapping[str, Any]) -> Any:
    """`method` is "decode" or "encode"."""
    known = {
        name: (bytes, decoder) if method == "decode" else (kind, encoder)
        for name, (decoder, kind, encoder) in _FORMATS.items()
        if decoder or method == "encode"
    }
    if form not in known:
        message = f"ctx.{method} has no format {form!r:.60}"
        raise ScellisError.of("input", message, f"its formats are: {', '.join(known)}")
    kind, function = known[form]
    assert function
    _, *names = inspect.signature(function).parameters
    if not isinstance(value, kind) or options.keys() - set(names):
        given = f"the options {', '.join(names)}" if names else "no options"
        raise ScellisError.of("input", f'ctx.{method}("{form}") takes {_WORDS[kind]}, and {given}')
    try:
        with warnings.catch_warnings(action="ignore"):  # They quote the file.
            return function(value, **options)
    except UNREADABLE as error:
        raise ScellisError.of("input", f"can't {method} this as {form}: {error!s:.300}") from None
