"""Evaluates a JavaScript reference in the sandbox. Only a worker may call this."""

from collections.abc import Mapping
from math import prod

import msgspec
import numpy as np

from scellis.entities.calls.binding import Binding, View
from scellis.entities.calls.matching import Scope
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.parameters import symbols_of
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import FLOATS
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.oracle.evaluating import Precision, from_abi, to_abi
from scellis.runtime.oracle.functions import Array, cast
from scellis.runtime.sandbox import run_reference

_CHUNK_ELEMENTS = 2**18  # Rows go in chunks, so the sandbox's heap doesn't limit their number.


def evaluate_script(
    op: Op, text: str, binding: Binding, arrays: Mapping[str, Array], precision: Precision
) -> dict[str, Array]:
    tensors = {
        name: _rows(to_abi(arrays[name], view), view) for name, view in binding.inputs.items()
    }
    rows = prod(binding.batch)
    results = {name: np.empty((rows, prod(view.sizes))) for name, view in binding.outputs.items()}
    widest = max(1, *(each.shape[1] for each in (*tensors.values(), *results.values())))
    step = max(1, _CHUNK_ELEMENTS // widest)
    for first in range(0, rows, step):
        part = slice(first, min(first + step, rows))
        given = {name: each if len(each) == 1 else each[part] for name, each in tensors.items()}
        found = _run(op, text, binding, given, part.stop - first, narrow=precision != "f64")
        for result, values in zip(results.values(), found, strict=True):
            result[part] = values
    return {
        name: from_abi(_typed(results[name], view, precision), view)
        for name, view in binding.outputs.items()
    }


def _rows(array: Array, view: View) -> Array:
    return array.reshape(prod(view.batch), prod(view.sizes))


def _run(
    op: Op, text: str, binding: Binding, tensors: Mapping[str, Array], rows: int, *, narrow: bool
) -> list[Array]:
    scope = Scope(op, binding.integers)
    symbols = {name: scope[name] for name in sorted(symbols_of(op) | op.let.keys())}
    views = [binding.inputs.get(port.name) for port in op.inputs]
    call = {
        "rows": rows,
        "inputs": [
            view and {"sizes": view.sizes, "shared": not port.batched}
            for port, view in zip(op.inputs, views, strict=True)
        ],
        "outputs": [{"name": name, "sizes": view.sizes} for name, view in binding.outputs.items()],
        "constants": [*symbols.values(), binding.attrs],
        "narrow": narrow,
    }
    bits = [
        np.ascontiguousarray(tensors.get(port.name, []), np.float64).ravel().view(np.int32).tolist()
        for port in op.inputs
    ]
    names = (*(port.name for port in op.inputs), *symbols, "attrs")
    answer = run_reference(op, text, names, call, msgspec.json.encode(bits).decode())
    try:
        return [
            np.fromstring(part, np.int32, sep=",").view(np.float64).reshape(rows, prod(view.sizes))
            for part, view in zip(answer.split(";"), binding.outputs.values(), strict=True)
        ]
    except ValueError:  # The script has changed the built-ins that write its answer.
        raise ScellisError.of("failed", f"{op.pin} handed over a value that is malformed") from None


def _typed(values: Array, view: View, precision: Precision) -> Array:
    with np.errstate(all="ignore"):
        if view.dtype in FLOATS:
            return values.astype(precision.replace("f", "float"), copy=False)
        return values != 0 if view.dtype == "bool" else cast(values, NUMPY_DTYPES[view.dtype])
