"""An op's reference, as one call's dtypes and lists make it."""

from functools import lru_cache

import msgspec

from scellis.entities.calls.binding import Binding
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.reference import Reference
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import DType


def reference_for(op: Op, text: str, binding: Binding) -> Reference:
    """The reference for a call's dtypes and ranks, built once. A record hashes only as bytes."""
    dtypes = tuple((name, view.dtype) for name, view in (binding.inputs | binding.outputs).items())
    lengths = tuple((name, len(items)) for name, items in binding.lists.items())
    try:
        return _remembered(msgspec.msgpack.encode(op), text, dtypes, lengths)
    except ScellisError as error:
        problem = error.problems[0]
        lists = ", ".join(f"{name} = {list(items)}" for name, items in binding.lists.items())
        message = f"{problem.message}, in the reference of {op.name}"
        message += f" for {lists}" if lists else ""
        raise ScellisError(msgspec.structs.replace(problem, message=message)) from None


@lru_cache(maxsize=256)
def _remembered(
    op: bytes,
    text: str,
    dtypes: tuple[tuple[str, DType], ...],
    lengths: tuple[tuple[str, int], ...],
) -> Reference:
    return Reference(msgspec.msgpack.decode(op, type=Op), text, dict(dtypes), None, dict(lengths))
