"""Inputs made up from a signature, for a call that is only timed."""

from collections.abc import Mapping
from math import ceil, floor, inf, prod
from typing import Any

import numpy as np
from msgspec.structs import replace

from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.calls.domains import Interval, interval
from scellis.entities.calls.matching import Scope, integer_attrs
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.parameters import symbols_in
from scellis.entities.grammar.sizes import evaluate_size
from scellis.entities.schema.records import Runnable
from scellis.entities.schema.signature import BATCH, FLOATS, DType, Port, list_name
from scellis.runtime.dtypes import NUMPY_DTYPES

_USUAL_ELEMENTS, _MOST_ELEMENTS = 1 << 20, 1 << 27
_SPAN = 4  # of the floats in a domain that is open at one end


def completed(
    record: Runnable,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    sizes: Mapping[str, int],
    dtype: str | None,
) -> dict[str, Any]:
    """The given inputs, and a seeded array for each other tensor that the entity needs."""
    given = {name: value for name, value in inputs.items() if value is not None}
    tensors = [port for port in record.inputs if port.is_tensor]
    missing = [port for port in tensors if not port.optional and port.name not in given]
    _check(record, missing, sizes, dtype)
    names = _names(record, tensors, given, attrs, sizes)
    inner = {port.name: [evaluate_size(size, names) for size in port.sizes] for port in missing}
    batch = sizes.get(BATCH) or max(1, _USUAL_ELEMENTS // max([1, *map(prod, inner.values())]))
    leading = next((_leading(port, given) for port in tensors if _leading(port, given)), [batch])
    types = {
        port.name: TensorType(
            _dtype(port, tensors, given, dtype), (*leading * port.batched, *inner[port.name])
        )
        for port in missing
    }
    if any(size < 0 for each in types.values() for size in each.shape):
        message = f"these sizes and attrs give an input of {record.name} a negative size"
        raise ScellisError.of("input", message, "set its symbols with --size")
    if (elements := sum(prod(each.shape) for each in types.values())) > _MOST_ELEMENTS:
        message = f"made-up inputs hold at most {_MOST_ELEMENTS:,} elements, not {elements:,}"
        raise ScellisError.of("limit", message, "choose smaller sizes with --size")
    random = np.random.default_rng(0)
    return dict(inputs) | {
        port.name: _drawn(types[port.name], port.domain and interval(port.domain, names), random)
        for port in missing
    }


def _check(
    record: Runnable, missing: list[Port], sizes: Mapping[str, int], dtype: str | None
) -> None:
    known = [*symbols_in(record, missing), *[BATCH] * any(port.batched for port in missing)]
    for name, size in sizes.items():
        if name not in known:
            message = f"no made-up input of {record.name} has the symbol {name!r:.70}"
            raise ScellisError.of("input", message, f"theirs are: {', '.join(known) or 'none'}")
        if type(size) is not int or not 1 <= size <= _MOST_ELEMENTS:
            message = f"a size is an integer from 1 to {_MOST_ELEMENTS:,}, not {size!r:.60}"
            raise ScellisError.of("input", message)
    dtypes = dict.fromkeys(each for port in missing for each in port.dtype or ())
    if dtype is not None and dtype not in dtypes:
        message = f"no made-up input of {record.name} takes the dtype {dtype!r:.60}"
        raise ScellisError.of("input", message, f"theirs are: {', '.join(dtypes) or 'none'}")


def _names(
    record: Runnable,
    tensors: list[Port],
    given: Mapping[str, Any],
    attrs: Mapping[str, Any],
    sizes: Mapping[str, int],
) -> Scope:
    """A symbol has the size that was asked for, else a given input's, else a usual one."""
    usual = 256 if all(len(port.sizes) <= 2 for port in tensors) else 32
    forms = symbols_in(record, tensors)
    chosen = dict.fromkeys(forms, usual)
    for port in (port for port in tensors if port.name in given):
        symbols = (list_name(dim) or size for dim, size in zip(port.dims, port.sizes, strict=False))
        seen = zip(reversed([*symbols]), reversed(given[port.name].shape), strict=False)
        chosen |= {name: size for name, size in seen if isinstance(name, str) and name in forms}
    chosen |= sizes
    names = {name: (chosen[name],) if forms[name] == "list" else chosen[name] for name in forms}
    typed = bind(replace(record, inputs=(), outputs=(), where=(), let={}), {}, attrs).attrs
    return Scope(record, names | integer_attrs(record, typed))


def _leading(port: Port, given: Mapping[str, Any]) -> list[int]:
    shape = given[port.name].shape if port.batched and port.name in given else ()
    return list(shape[: max(0, len(shape) - len(port.sizes))])


def _dtype(port: Port, tensors: list[Port], given: Mapping[str, Any], asked: str | None) -> DType:
    assert port.dtype
    peers = (each.name for each in tensors if each.dtypes == port.dtypes and each.name in given)
    shared = {given[name].dtype for name in peers}
    return max(
        port.dtype,
        key=lambda each: (np.dtype(NUMPY_DTYPES[each]) in shared, each == asked, each == "f32"),
    )


def _drawn(tensor: TensorType, domain: Interval | None, random: np.random.Generator) -> Any:
    low, high = domain or (-inf, inf)
    if (low, high) == (-inf, inf) and tensor.dtype in FLOATS:
        return random.standard_normal(tensor.shape, np.float32).astype(NUMPY_DTYPES[tensor.dtype])
    if (low, high) == (-inf, inf):
        low, high = 0, 1  # An integer may be an index or a mask.
    low, high = (high - _SPAN if low == -inf else low), (low + _SPAN if high == inf else high)
    if tensor.dtype in FLOATS:
        return random.uniform(low, high, tensor.shape).astype(NUMPY_DTYPES[tensor.dtype])
    values = random.integers(ceil(low), max(ceil(low), floor(high)), tensor.shape, endpoint=True)
    return np.asarray(values, NUMPY_DTYPES[tensor.dtype])
