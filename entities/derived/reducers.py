"""A reducer as two ops: one that combines a pair, and the reduction that its callers see."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from scellis.entities.digests import SPELLED_FLOATS
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Determinism, Gradients, Op, Reducer, Tolerance
from scellis.entities.schema.signature import BATCH, FLOATS, Attr, Dim, DType, Port
from scellis.entities.schema.struct import Fault

if TYPE_CHECKING:
    from scellis.entities.grammar.reference import Reference

_SPELLED = SPELLED_FLOATS | {"inf": math.inf, "-inf": -math.inf}
_RANGES = {"i32": range(-(2**31), 2**31), "u32": range(2**32), "bool": range(2)}
_WITHIN: Determinism = "deterministic_within_tolerance"


def dtypes_of(reducer: Reducer) -> tuple[DType, ...]:
    return (reducer.dtype,) if isinstance(reducer.dtype, str) else reducer.dtype


def identity_of(reducer: Reducer) -> float:
    identity = reducer.identity
    return _SPELLED.get(identity, math.nan) if isinstance(identity, str) else identity


@lru_cache(256)
def reduction_of(reducer: Reducer) -> Op:
    """It keeps the reducer's taxonomy, and its reference is `text_of` the reducer."""
    dtypes = dtypes_of(reducer)
    return Op(
        name=reducer.name,
        version=reducer.version,
        summary=reducer.summary,
        taxonomy=reducer.taxonomy,
        inputs=(Port(name="x", dtype=dtypes, shape=(BATCH, Dim(name="N", axis="axis"))),),
        outputs=(Port(name="out", dtype=dtypes, shape=(BATCH, Dim(axis="axis", keep="keepdims"))),),
        attrs=(
            Attr(name="axis", type="axes", default=None),
            Attr(name="keepdims", type="bool", default=False),
        ),
        tolerance=Tolerance(level="standard"),
        determinism={"debug": "deterministic", "prod": _WITHIN, "fast": _WITHIN},
        gradients=Gradients(kind="none", reason="a reducer declares no gradient"),
    )


def text_of(reducer: Reducer) -> str:
    identity = identity_of(reducer)  # JSON has no infinity.
    spelled = identity if abs(identity) != math.inf else repr(identity)
    return msgspec.json.encode(msgspec.structs.replace(reducer, identity=spelled)).decode()


@lru_cache(256)
def reducer_in(text: str) -> Reducer:
    return msgspec.json.decode(text, type=Reducer)


@lru_cache(256)
def pair_of(reducer: Reducer) -> tuple[Op, str]:
    """`combine` as an elementwise op of `a` and `b`, with its reference."""
    a, b, out = (
        Port(name=name, dtype=dtypes_of(reducer), shape=(BATCH,)) for name in ("a", "b", "out")
    )
    op = msgspec.structs.replace(
        reduction_of(reducer),
        taxonomy="webir.op.elementwise",
        inputs=(a, b),
        outputs=(out,),
        attrs=(),
    )
    return op, f"out = {reducer.combine}"


@lru_cache(256)
def pair_reference(reducer: Reducer, dtype: DType) -> "Reference":
    from scellis.entities.grammar.reference import Reference

    return Reference(*pair_of(reducer), dict.fromkeys(("a", "b", "out"), dtype))


def combine_faults(reducer: Reducer) -> Iterator[Fault]:
    from scellis.entities.grammar.syntax import parse

    # No refusal depends on the dtype, the identity or the laws, which may be wrong themselves.
    plain = msgspec.structs.replace(reducer, dtype="f32", files=(), laws=())
    try:
        parse(reducer.combine, "expression")
        reference = pair_reference(plain, "f32")
    except ScellisError as error:
        problem = error.problems[0]
        hint = 'write an expression of a and b, such as "a + b"'
        hint = hint if problem.message.startswith("unknown name") else problem.hint or hint
        yield Fault(("combine",), f"in {reducer.combine!r:.80}: {problem.message}", hint)
        return
    if reference.formula.loops:
        yield Fault(("combine",), "can't hold a reduction", "write an expression of a and b")


def identity_faults(reducer: Reducer) -> Iterator[Fault]:
    identity = identity_of(reducer)
    if identity != identity:
        yield Fault(("identity",), f"must be a number, inf or -inf, not {reducer.identity!r:.60}")
        return
    for dtype in dtypes_of(reducer):
        if dtype in FLOATS or (abs(identity) == math.inf and dtype != "bool"):
            continue
        if identity % 1 or int(identity) not in _RANGES[dtype]:
            yield Fault(("identity",), f"{reducer.identity!r:.60} is not a value of {dtype}")


def repeat_faults(reducer: Reducer) -> Iterator[Fault]:
    for field, listed in (("dtype", dtypes_of(reducer)), ("laws", reducer.laws)):
        if len(set(listed)) < len(listed):
            yield Fault((field,), "lists a value twice", "remove one")
