"""The fields that say when a kernel runs and how it is launched: the ABI grammar."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from scellis.entities.schema.signature import Bounds, DType
from scellis.entities.schema.struct import Schema

Dispatch = Annotated[tuple[int | str, ...], Meta(min_length=1, max_length=3)]
Access = Literal["read", "read_write", "uniform"]  # of a variable that is bound
Feature = Literal["shader-f16", "subgroups"]
Constants = Annotated[dict[str, bool | int | float | str], Meta(max_length=64)]


class When(Schema, frozen=True, kw_only=True):
    """The calls that a kernel is written for."""

    dtype: DType | None = None
    where: Annotated[tuple[str, ...], Meta(max_length=16)] = ()  # as in `dispatch`; all must hold
    features: tuple[Feature, ...] = ()


class Skip(Schema, frozen=True, kw_only=True):
    """Calls that a kernel is never given: by their sizes, or by their values."""

    reason: str
    where: str | None = None  # an integer expression, as in `dispatch`
    outside: dict[str, Bounds] = {}  # by input


class Slot(Schema, frozen=True, kw_only=True):
    """What one `@group @binding` holds. The ranges are WebGPU's default limits."""

    group: Annotated[int, Meta(ge=0, le=3)] = 0
    binding: Annotated[int, Meta(ge=0, le=999)]
    buffer: str | None = None  # an input, an output or a scratch buffer
    uniform: Any = None  # expressions, in the shape of the variable's type


class Scratch(Schema, frozen=True, kw_only=True):
    name: str
    dtype: DType
    size: int | str  # in elements, as in `dispatch`


Slots = Annotated[tuple[Slot, ...], Meta(max_length=64)]
Scratches = Annotated[tuple[Scratch, ...], Meta(max_length=64)]
Starts = Annotated[dict[str, int | str], Meta(max_length=128)]  # 0, or the input to copy


class Pass(Schema, frozen=True, kw_only=True):
    """One dispatch. What it leaves out is the kernel's."""

    entry: str
    dispatch: Dispatch | None = None
    overrides: Constants = {}
    bindings: Slots = ()


Passes = Annotated[tuple[Pass, ...], Meta(max_length=64)]


class Recipe(Schema, frozen=True, kw_only=True):
    """With every field left out, the default ABI. `records.Kernel` repeats these fields."""

    when: When | None = None
    dispatch: Dispatch | None = None
    bindings: Slots = ()
    scratch: Scratches = ()
    start: Starts = {}
    overrides: Constants = {}
    passes: Passes = ()


class ListedKernel(Recipe, frozen=True, kw_only=True):
    id: str
    skips: tuple[Skip, ...] = ()
