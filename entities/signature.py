"""What an op or a block takes and gives: ports, shapes and attrs."""

from typing import Any, Literal

from msgspec import UNSET

from scellis.entities.schema import Schema

DType = Literal["f32", "f16", "i32", "u32", "bool"]
ValueType = Literal["string", "int", "float", "bool", "json", "bytes"]


class Dim(Schema, frozen=True, kw_only=True):
    """A dimension that needs more than a symbol or an expression."""

    name: str | None = None
    max: int | str | None = None


class Port(Schema, frozen=True, kw_only=True):
    """An input or output: a tensor (`dtype`, `shape`) or a plain value (`type`)."""

    name: str
    dtype: tuple[DType, ...] | None = None
    shape: tuple[int | str | Dim, ...] | None = None
    type: ValueType | None = None
    optional: bool = False


class Attr(Schema, frozen=True, kw_only=True):
    name: str
    type: Literal["string", "int", "float", "bool", "json"]
    default: Any = UNSET
