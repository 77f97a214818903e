"""What callers and bodies hand over, as the tensors and plain values that a signature takes."""

import reprlib
from collections.abc import Collection, Mapping, Sequence
from math import prod
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np

from scellis.entities.calls.binding import Binding, scalar_dtype
from scellis.entities.digests import SPELLED_FLOATS, restore_floats
from scellis.entities.entity import source_name
from scellis.entities.errors import Place, ScellisError
from scellis.entities.schema.records import Runnable
from scellis.entities.schema.signature import FLOATS, DType, Port
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.foreign import from_foreign, is_array
from scellis.runtime.tensors import Array, Tensor

DTYPE_OF: dict[np.dtype[Any], DType] = {np.dtype(each): name for name, each in NUMPY_DTYPES.items()}
_WIDE = {"f64": np.float64, "bf16": np.float64, "i64": np.int64}
DTYPE_CHOICES: dict[str, tuple[DType, ...]] = {  # For other NumPy dtypes, by kind; the best first.
    "f": ("f32", "f16"),
    "i": ("i32", "u32", "f32", "f16"),
    "u": ("u32", "i32", "f32", "f16"),
}
_NUMBERS = "must be a number, or nested lists of numbers with rows of one length"
_INTEGER_ENDS = {"i32": (-(2**31), 2**31 - 1), "u32": (0, 2**32 - 1)}


def typed_inputs(
    record: Runnable, given: Mapping[str, Any], *, wide: bool = False, exact: bool = False
) -> dict[str, Any]:
    """Each tensor input as a Tensor. What is missing or unknown is left for `bind` to refuse.

    Numbers and lists have no dtype, so they come last and follow the tensors that they share one
    with. With `wide`, floats keep float64 elements under the dtype that they stand for. With
    `exact`, their integers may not be rounded. A body or a graph can't tell 2 from 2.0, so there
    that holds only where nothing speaks for a float.
    """
    typed = dict(given)
    loose: list[tuple[Port, str]] = []
    for port in record.inputs:
        if (value := given.get(port.name)) is None or isinstance(value, Tensor):
            continue
        what = f"input {port.name!r} of {record.name}"
        if not port.is_tensor:
            typed[port.name] = plain(value, what)
            continue
        if isinstance(value, Mapping):
            typed[port.name] = value = _from_document(value, what)
        elif is_array(value):
            typed[port.name] = value = from_foreign(value, what)
        if isinstance(value, np.ndarray) and value.dtype in DTYPE_OF:
            typed[port.name] = Tensor.of(value, DTYPE_OF[value.dtype])
        else:
            loose.append((port, what))
    if not loose:
        return typed
    # The shared dtypes that an array has settled.
    led = {port.dtypes for port in record.inputs if isinstance(typed.get(port.name), Tensor)}
    for port, what in sorted(loose, key=lambda each: _turn(typed[each[0].name])):
        value, dtype = typed[port.name], scalar_dtype(record, port.name, types_of(typed))
        is_led = port.dtypes in led
        if isinstance(value, np.ndarray):
            dtype = _narrowed(value, port, dtype, typed_peer=is_led)
            integers = None if value.dtype.kind == "f" else value
            led.add(port.dtypes)
        else:
            value, integers = _read_numbers(value, what)
            dtype = "bool" if value.dtype == bool and "bool" in port.dtypes else dtype
            if not exact:
                integers = None
                if not is_led and dtype in FLOATS and port.dtypes & _INTEGER_ENDS.keys():
                    peers = [numbers(given[p.name], w) for p, w in loose if p.dtypes == port.dtypes]
                    refuse_rounded_integers(value, dtype, what, peers)
        if integers is not None and dtype in FLOATS:
            value = _unrounded(value, integers, dtype, what, () if is_led else port.dtypes)
        typed[port.name] = as_tensor(value, dtype, what, wide=wide)
    return typed


def typed_attrs(record: Runnable, attrs: Mapping[str, Any]) -> dict[str, Any]:
    return plain(dict(attrs), f"an attr of {record.name}") if attrs else {}


def typed_outputs(
    block: Runnable, binding: Binding, returned: Any, *, wide: bool
) -> dict[str, Any]:
    """What a body returned, by output: its one output as it is, or an object of outputs."""
    only, *others = block.outputs
    if not others and (only.type == "json" or not isinstance(returned, dict)):
        returned = {only.name: returned}
    if not isinstance(returned, dict):
        names = ", ".join(port.name for port in block.outputs)
        raise _unreturned(block, f"must return an object: {{ {names} }}")
    outputs = dict(returned)
    for port in block.outputs:
        value, what = outputs.get(port.name), f"output {port.name!r} of {block.name}"
        if value is None and not port.optional and port.type != "json":
            raise _unreturned(block, f"returned nothing for {port.name!r}")
        if not port.is_tensor and value is not None:
            outputs[port.name] = plain(value, what)
        elif isinstance(value, int | float):
            dtype = next(
                each for each in (binding.dtype, *(port.dtype or ())) if each in port.dtypes
            )
            assert dtype
            outputs[port.name] = as_tensor(numbers(value, what), dtype, what, wide=wide)
    return outputs


def by_position(record: Runnable, given: Sequence[Any], hint: str | None = None) -> dict[str, Any]:
    names = [port.name for port in record.inputs]
    if len(given) > len(names):
        message = f"{record.name} takes {len(names)} input(s), but was given {len(given)}"
        hint = hint or f"its inputs are: {', '.join(names) or 'none'}"
        raise ScellisError.of("input", message, hint)
    return dict(zip(names, given, strict=False))


def types_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """The form in which `bind` and `check_outputs` take values."""
    return {name: each.type if isinstance(each, Tensor) else each for name, each in values.items()}


def to_host(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: each.on_host() if isinstance(each, Tensor) else each for name, each in values.items()
    }


def plain(value: Any, what: str) -> Any:
    """A copy of `value` that holds only JSON's types and bytes."""
    try:
        return msgspec.msgpack.decode(_packed(value))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ScellisError.of("input", f"{what} is not a plain value: {error}") from None


def numbers(value: Any, what: str, shape: Sequence[int] | None = None) -> Array:
    """A number or nested lists, as bool or float64, which holds every i32 and u32 exactly."""
    array, _ = _read_numbers(value, what)
    return array if shape is None else _shaped(array, shape, what)


def exact_numbers(value: Any, what: str) -> Array:
    """As `numbers`, but integers that f32 would round are refused."""
    array, integers = _read_numbers(value, what)
    return array if integers is None else _unrounded(array, integers, "f32", what, ())


def refuse_rounded_integers(
    array: Array, dtype: DType, what: str, peers: Sequence[Array] = ()
) -> None:
    """For a body's numbers that get a float dtype unasked, if they and their peers are integers."""
    flat = np.concatenate([each.ravel() for each in (array, *peers)], dtype=np.float64)
    if ((flat >= -(2**31)) & (flat < 2**32) & (flat == np.floor(flat))).all():
        whole = "u32" if (array >= 2**31).any() else "i32"
        hint = f'name its dtype: ctx.from(values, {{ dtype: "{whole}" }}), or "{dtype}" to round it'
        _same(array, as_tensor(array, dtype, what).on_host(), dtype, what, hint)


def as_tensor(array: Array, dtype: DType, what: str, *, wide: bool = False) -> Tensor:
    """Floats round to the nearest, but not to an infinity; any other value must fit."""
    overflows: list[object] = []  # NumPy tells of one, so no second pass looks for it.
    with np.errstate(all="ignore", over="call", call=lambda *told: overflows.append(told)):
        cast = array.astype(
            np.float64 if wide and dtype in FLOATS else NUMPY_DTYPES[dtype], copy=False
        )
    if dtype not in FLOATS:
        _same(array, cast, dtype, what)
    elif overflows:
        lost = np.isinf(cast)
        _same(array[lost], cast[lost], dtype, what)
    return Tensor.of(cast, dtype)


def _unreturned(block: Runnable, fault: str) -> ScellisError:
    names = ", ".join(f"{port.name}: …" for port in block.outputs)
    value = f"{{ {names} }}" if len(block.outputs) > 1 else "…"
    hint = f"end each path through the body with `return {value};`"
    return ScellisError.of("failed", f"{block.pin} {fault}", hint, Place(source_name(block)))


def _read_numbers(value: Any, what: str) -> tuple[Array, Array | None]:
    """With the elements as they were written, if all are integers.

    One float makes floats of all, as in NumPy: JSON writers print [0.5, 1e12] with an integer.
    """
    try:
        items = np.array(value, dtype=object)  # Any other dtype would pad to the longest string.
        flat = items.ravel().tolist()
        kinds = set(map(type, flat))
        if str in kinds:
            flat = [SPELLED_FLOATS.get(each, each) if type(each) is str else each for each in flat]
            kinds = set(map(type, flat))
        if not all(issubclass(kind, Real | np.bool_) for kind in kinds):
            raise _no_number(flat, items.shape, what)
        array = np.array(flat, bool if kinds == {bool} else np.float64).reshape(items.shape)
    except (ValueError, OverflowError):
        raise ScellisError.of("input", f"{what} {_NUMBERS}") from None
    is_whole = kinds != {bool} and all(issubclass(kind, Integral) for kind in kinds)
    return array, items if is_whole else None


def _no_number(flat: list[Any], shape: tuple[int, ...], what: str) -> ScellisError:
    index, value = next(
        (index, each) for index, each in enumerate(flat) if not isinstance(each, Real | np.bool_)
    )
    where = "".join(f"[{each}]" for each in np.unravel_index(index, shape))
    shown = "null" if value is None else reprlib.repr(value)
    if isinstance(value, list | tuple | np.ndarray):
        hint = "give each row at one depth the same length"
    else:
        hint = 'write a number there, without quotes, or "NaN", "Infinity" or "-Infinity"'
    found = f"its element {where} is {shown}" if where else f"it is {shown}"
    return ScellisError.of("input", f"{what} {_NUMBERS}, but {found}", hint)


def _packed(value: Any) -> bytes:
    try:
        return msgspec.msgpack.encode(value, enc_hook=_builtin)
    except OverflowError:
        return msgspec.msgpack.encode(restore_floats(value), enc_hook=_builtin)


def _builtin(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
        return value.tolist()
    raise TypeError(f"it holds {value!r:.60}")


def _shaped(array: Array, shape: Any, what: str) -> Array:
    try:
        sizes = msgspec.convert(shape, tuple[int, ...])
        nested_alike = array.ndim < 2 or array.shape == sizes[: array.ndim]
        if min(sizes, default=0) >= 0 and prod(sizes) == array.size and nested_alike:
            return array.reshape(sizes)
    except ValueError:
        pass
    message = f"{what} has values of shape {list(array.shape)}, but says {shape!r:.60}"
    raise ScellisError.of("input", message)


def _from_document(document: Mapping[str, Any], what: str) -> Array:
    dtype: Any = document.get("dtype")
    known = [*NUMPY_DTYPES, *_WIDE]
    if "data" not in document or document.keys() - {"dtype", "shape", "data"} or dtype not in known:
        message = f"{what} must be {{dtype, shape, data}}, with a dtype from {', '.join(known)}"
        raise ScellisError.of("input", message)
    array, integers = _read_numbers(document["data"], what)
    if dtype == "i64" and integers is not None:
        _same(integers, array, "any dtype", what)
    if (shape := document.get("shape")) is not None:
        array = _shaped(array, shape, what)
    if dtype not in _WIDE:
        return as_tensor(array, dtype, what).on_host()
    with np.errstate(all="ignore"):
        cast: Array = array.astype(_WIDE[dtype])
    return _same(array, cast, dtype, what) if dtype == "i64" else cast


def _turn(value: Any) -> int:
    """Floats settle a shared dtype first, since integers can follow them; lists come last."""
    return "fiu".index(value.dtype.kind) if isinstance(value, np.ndarray) else 3


def _narrowed(array: Array, port: Port, shared: DType, *, typed_peer: bool) -> DType:
    choices = DTYPE_CHOICES[array.dtype.kind]
    preferred = [shared] if typed_peer and shared in choices else []
    return next((each for each in (*preferred, *choices) if each in port.dtypes), choices[0])


def _unrounded(
    array: Array, integers: Array, dtype: DType, what: str, others: Collection[DType]
) -> Array:
    """Integers stand for a float tensor only if none changes. `others` could be chosen instead.

    None is chosen unasked: a dtype that followed the values would make a sum wrap at 2**31.
    """
    cast = as_tensor(array, dtype, what).on_host()
    if integers.dtype != object and float(np.abs(cast).max(initial=0)) >= 2**53:
        integers = integers.astype(object)  # NumPy would compare them in float64, which rounds.
    if not (changed := np.asarray(integers != cast)).any():
        return cast
    ends = int(integers.min()), int(integers.max())
    hint = f'to have it rounded, give floats: 1.0 for 1, or {{"dtype": "{dtype}", "data": …}}'
    for other, (low, high) in _INTEGER_ENDS.items():
        if other in others and low <= ends[0] and ends[1] <= high:
            hint = f'give an integer array, or {{"dtype": "{other}", "data": …}}; {hint}'
            break
    raise _misfit(integers.item(changed.argmax()), dtype, what, hint)


def _same(array: Array, cast: Array, dtype: str, what: str, hint: str | None = None) -> Array:
    if cast is not array and (changed := np.asarray(array != cast)).any():
        raise _misfit(array.item(changed.argmax()), dtype, what, hint)
    return cast


def _misfit(value: float, dtype: str, what: str, hint: str | None = None) -> ScellisError:
    shown = int(value) if abs(value) < 2**53 and value % 1 == 0 else value
    return ScellisError.of("input", f"{what} holds {shown}, which doesn't fit {dtype}", hint)
