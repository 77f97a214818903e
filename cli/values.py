"""Inputs and outputs on a command line: .npy, .safetensors and .json files, and JSON literals."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scellis.engine.results import RunResult, to_document
from scellis.entities.errors import Place, ScellisError
from scellis.entities.files import replacing
from scellis.entities.schema.records import Runnable
from scellis.entities.text import decode_text
from scellis.runtime.dtypes import NUMPY_DTYPES

_SUFFIXES = (".npy", ".safetensors", ".json")
_INPUT_HINT = "write JSON such as [1, 2.5], or name a .npy, .safetensors or .json file"
_REWRITE = {
    ".npy": "it is cut short or holds no numbers: write it again with numpy.save, from an array "
    "of a numeric dtype",
    ".safetensors": "it is cut short or is no safetensors file: write it again",
    ".json": "write one JSON value in it, such as [1, 2.5]",
}
_FILE_NAME = re.compile(r'[^\[{"].*\.(?![eE][-+]?\d)[A-Za-z]\w*')  # No JSON looks like this.
_NOT_FINITE = re.compile(r"\b(?!Infinity\b|NaN\b)(?i:inf|infinity|nan)\b")
_DTYPE_NAMES = {np.dtype(kind): name for name, kind in NUMPY_DTYPES.items()}


def read_inputs(texts: Mapping[str, str], record: Runnable) -> dict[str, Any]:
    types = {port.name: port.type for port in record.inputs}
    return {name: _read_input(name, text, types.get(name)) for name, text in texts.items()}


def read_attrs(texts: Mapping[str, str], record: Runnable) -> dict[str, Any]:
    types = {attr.name: attr.type for attr in record.attrs}
    return {name: _read_attr(name, text, types.get(name)) for name, text in texts.items()}


def writer(path: Path, root: Path | None, record: Runnable) -> Callable[[RunResult], None]:
    """Refuse a file that can't hold the outputs now, rather than after the run."""
    from scellis.project.destinations import check_destination

    kind = path.suffix.lower()
    # An encoder's bytes are a file already, whatever its name.
    as_bytes = kind != ".json" and [port.type for port in record.outputs] == ["bytes"]
    check_destination(path, root, None if as_bytes else _name_hint(kind, record))

    def write(result: RunResult) -> None:
        with replacing(path) as stream:
            if as_bytes:
                stream.write(*result.outputs.values())
            elif kind == ".npy":
                np.save(stream, *result.outputs.values())
            elif kind == ".json":
                stream.write(json.dumps(to_document(result)).encode() + b"\n")
            else:
                from scellis.engine.safetensors_format import encode_tensors

                stream.write(encode_tensors(result.outputs))

    return write


def _name_hint(kind: str, record: Runnable) -> str | None:
    if kind not in _SUFFIXES:
        return f"end its name in one of {', '.join(_SUFFIXES)}"
    if kind != ".json" and not all(port.is_tensor for port in record.outputs):
        return "only .json holds plain values"
    if kind == ".npy" and len(record.outputs) > 1:
        return "use .safetensors or .json for several outputs"
    return None


def describe(outputs: Mapping[str, Any]) -> Iterator[str]:
    for name, value in outputs.items():
        if isinstance(value, np.ndarray):
            yield f"{name}: {_DTYPE_NAMES[value.dtype]} {list(value.shape)}"
            yield np.array2string(value, separator=", ")
        elif isinstance(value, bytes):
            yield f"{name}: {len(value):,} bytes, {value[:60]!r}{'…' * (len(value) > 60)}"
        else:
            yield f"{name}: {json.dumps(value, ensure_ascii=False, default=repr)}"


def _read_attr(name: str, text: str, kind: str | None) -> Any:
    if kind in (None, "string") or (kind == "dtype" and not text.startswith('"')):
        return text
    return _literal(f"the attr {name!r}", text, "write JSON, such as -1, 1e-5 or true")


def _read_input(name: str, text: str, kind: str | None) -> Any:
    if kind == "string":
        return text
    if kind != "bytes" and not text.lower().endswith(_SUFFIXES):
        if _FILE_NAME.fullmatch(text):
            message = f"the input {name!r} names a type of file that can't be read"
            hint = f"save it as one of {', '.join(_SUFFIXES)}"
            raise ScellisError.of("input", message, hint, Place(text))
        return _literal(f"the input {name!r}", text, _INPUT_HINT)
    from scellis.runtime.formats import UNREADABLE

    path = Path(text)
    try:
        return path.read_bytes() if kind == "bytes" else _read_file(name, path, kind)
    except UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        damaged = None if isinstance(error, OSError) else _REWRITE.get(path.suffix.lower())
        hint = damaged or "check its path and permissions"
        place = Place(text, getattr(error, "lineno", None))
        raise ScellisError.of(
            "input", f"can't read the input {name!r}: {cause}", hint, place
        ) from None


def _read_file(name: str, path: Path, kind: str | None) -> Any:
    if path.suffix.lower() == ".npy":
        with warnings.catch_warnings(action="ignore"):  # They quote the file.
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    if path.suffix.lower() == ".json":
        value = json.loads(decode_text(path.read_bytes(), str(path), "input"))
        match value:
            # What `run -o` wrote. A `json` input takes any document as it is.
            case {"outputs": dict(outputs)} if kind != "json":
                return outputs[_chosen(name, list(outputs), path)]
        return value
    from scellis.engine.safetensors_format import Tensors

    tensors = Tensors(path.read_bytes())
    return tensors.array(_chosen(name, tensors.names, path))


def _chosen(name: str, held: Sequence[str], path: Path) -> str:
    """The file's only value, or the one named like the input."""
    if name not in held and len(held) != 1:
        message = f"can't read the input {name!r}: it holds {held[:20]}, and none is named {name!r}"
        hint = "save the one that is meant in a file of its own"
        raise ScellisError.of("input", message, hint, Place(str(path)))
    return name if name in held else held[0]


def _literal(what: str, text: str, hint: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if _NOT_FINITE.search(text):
            hint = "write Infinity, -Infinity and NaN, as in [-Infinity, 1]"
        raise ScellisError.of("input", f"{what} is not JSON: {text!r:.60}", hint) from None
