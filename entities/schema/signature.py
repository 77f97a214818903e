"""What an op or a block takes and gives: ports, shapes and attrs."""

import re
from collections.abc import Iterable
from typing import Any, Literal, get_args

from msgspec import UNSET

from scellis.entities.digests import SPELLED_FLOATS
from scellis.entities.schema.struct import Schema

DType = Literal["f32", "f16", "i32", "u32", "bool"]
ValueType = Literal["string", "int", "float", "bool", "json", "bytes"]
AttrType = Literal["string", "int", "float", "bool", "json", "axes", "ints", "dtype"]
# Both ends count, and null leaves one open. An input's may be integer expressions.
Bounds = tuple[float | str | None, float | str | None]

BATCH = "..."
FLOATS = frozenset({"f32", "f16"})
DTYPES: tuple[DType, ...] = get_args(DType)
MAX_RANK = 32
MAX_LIST = 16
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


class Dim(Schema, frozen=True, kw_only=True):
    """A dimension that needs more than a symbol or an expression.

    `{name, max}` has an upper bound; in a block's output its size may depend on the data.
    `{name, axis}` lies where the attr `axis` says; references and kernels see it as listed.
    `{axis, keep}` is what a reduction leaves: size 1 if `keep` holds, else absent.
    """

    name: str | None = None
    max: int | str | None = None
    axis: str | None = None
    keep: bool | str | None = None


class Port(Schema, frozen=True, kw_only=True):
    """An input or output: a tensor (`dtype`, `shape`) or a plain value (`type`)."""

    name: str
    dtype: tuple[DType, ...] | None = None
    shape: tuple[int | str | Dim, ...] | None = None
    type: ValueType | None = None
    optional: bool = False
    domain: Bounds | None = None  # of each element of an op's input
    dtype_from: str | None = None  # the attr that chooses an output's dtype

    @property
    def is_tensor(self) -> bool:
        return self.type is None

    @property
    def dtypes(self) -> frozenset[DType]:
        return frozenset(self.dtype or ())

    @property
    def batched(self) -> bool:
        return BATCH in (self.shape or ())

    @property
    def dims(self) -> list[int | str | Dim]:
        """The dimensions after "..."."""
        return [dim for dim in self.shape or () if dim != BATCH]

    @property
    def lists(self) -> list[str]:
        """The names of its dimensions that are written "*S", and stand for any number."""
        return [name for dim in self.dims if (name := list_name(dim)) is not None]

    @property
    def divider(self) -> str | None:
        """The attr that says where the shape `["*A", {name, axis}, "*B"]` is cut."""
        match self.shape:
            case (_, Dim(name=str(), axis=str(axis)), _) if len(self.lists) > 1:
                return axis
        return None

    @property
    def sizes(self) -> list[int | str]:
        """The size of each dimension that references and kernels see after "..."."""
        return [size for size in map(size_of, self.dims) if size is not None]


class Attr(Schema, frozen=True, kw_only=True):
    """An `axes` attr is an axis, a list of axes, or null for all; they act as one dimension.

    An `ints` attr is a list; one integer stands for a list of one. Its `range` holds for each
    element, and it may be null only if its default is.
    """

    name: str
    type: AttrType
    default: Any = UNSET
    range: tuple[float | None, float | None] | None = None
    choices: tuple[Any, ...] | None = None
    length: int | None = None

    @property
    def is_choice(self) -> bool:
        return self.type in {"string", "dtype"} and bool(self.choices)

    @property
    def is_numeric(self) -> bool:
        return self.type in {"int", "float", "bool"}

    def accepted(self, value: Any) -> Any:
        """`value`, typed; a ValueError unless it is in the range and among the choices."""
        if self.type == "ints" and value is None and self.default is None:
            return None
        typed = typed_value(self.type, value)
        if self.type == "ints" and self.length not in {None, len(typed)}:
            raise ValueError(f"must list {self.length} integers, not {len(typed)}")
        low, high = self.range or (None, None)
        for each in typed if self.type == "ints" else (typed,):
            if not ((low is None or each >= low) and (high is None or each <= high)):
                raise ValueError(f"must be in {spell_bounds((low, high))}, not {each}")
        if self.choices and typed not in (typed_value(self.type, each) for each in self.choices):
            listed = ", ".join(map(repr, self.choices))
            raise ValueError(f"must be one of {listed:.200}, not {typed!r:.60}")
        return typed

    def fault(self, value: Any) -> str | None:
        try:
            self.accepted(value)
        except ValueError as error:
            return f"attr {self.name!r} {error}"
        return None


def spell_bounds(bounds: Bounds) -> str:
    low, high = (
        f"{end:.10g}" if isinstance(end, int | float) else end or unbounded
        for end, unbounded in zip(bounds, ("-inf", "inf"), strict=True)
    )
    return f"[{low}, {high}]"


def list_name(dim: int | str | Dim) -> str | None:
    return dim[1:] if isinstance(dim, str) and dim.startswith("*") else None


def size_of(dim: int | str | Dim) -> int | str | None:
    """A dimension's symbol or expression; None for `{axis, keep}`."""
    if (name := list_name(dim)) is not None:
        return f"prod({name})"
    size = dim.name if isinstance(dim, Dim) else dim
    return size.strip() if isinstance(size, str) else size


def dtype_source(output: Port, inputs: Iterable[Port]) -> Port | None:
    """The input that an output's dtype follows: it lists most of those dtypes, and no other."""
    fitting = [port for port in inputs if port.dtypes and port.dtypes <= output.dtypes]
    return max(fitting, key=lambda port: len(port.dtypes), default=None)


def typed_value(kind: ValueType | AttrType, value: Any) -> Any:
    """`value` as a plain value of that type. JSON can't tell 2 from 2.0, so neither does this."""
    if kind == "float" and isinstance(value, str) and value in SPELLED_FLOATS:
        return SPELLED_FLOATS[value]
    if kind == "float" and (isinstance(value, float) or _is_integer(value, 2**1023)):
        return float(value)
    if kind in {"int", "axes"} and _is_integer(value):
        return int(value)
    if kind == "ints" and isinstance(items := _listed(value), list | tuple):
        if len(items) <= MAX_LIST and all(map(_is_integer, items)):
            return tuple(map(int, items))
    elif kind == "dtype" and isinstance(value, str) and value in DTYPES:
        return value
    if kind == "axes" and isinstance(value, list | tuple) and all(map(_is_integer, value)):
        return tuple(map(int, value))
    if kind == "json" or isinstance(value, _EXACT_TYPES.get(kind, ())):
        return value
    raise ValueError(f"must be {_TYPE_NAMES[kind]}, not {value!r:.60}")


def _listed(value: Any) -> Any:
    return [value] if _is_integer(value) else value


def _is_integer(value: object, bound: int = 2**53) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return abs(value) < bound and value == int(value)


_EXACT_TYPES: dict[str, type] = {"string": str, "bool": bool, "bytes": bytes, "axes": type(None)}
_TYPE_NAMES = {
    "string": "a string",
    "int": "an integer below 2**53",
    "float": "a number",
    "bool": "true or false",
    "bytes": "bytes",
    "axes": "an axis, a list of axes, or null for all",
    "ints": f"a list of at most {MAX_LIST} integers",
    "dtype": f"one of {', '.join(DTYPES)}",
}
