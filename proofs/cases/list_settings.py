"""Finds ranks and list attrs that a signature accepts. No rule can tell a permutation from a
shape or from paddings, so they are drawn, from a fixed seed, until the signature takes them."""

from functools import lru_cache
from itertools import count
from math import prod
from random import Random
from typing import Any

import msgspec
from msgspec import UNSET

from scellis.entities.calls.views import Shape
from scellis.entities.grammar.parameters import symbols_in
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import Attr, DType
from scellis.proofs.cases.calls import Calls, Setting

_TRIES = 600
_SIZES = (1, 2, 3, 4, 5, 7)
_FEWEST_ELEMENTS = 4  # of an output, if there is a choice

Draw = tuple[dict[str, Any], dict[str, Shape]]  # attrs, and dimension lists


def has_open_lists(op: Op) -> bool:
    return any(map(is_open, op.attrs)) or any(port.lists for port in op.inputs)


def is_open(attr: Attr) -> bool:
    return attr.type == "ints" and attr.length is None


def drawn(op: Op, setting: Setting, rank: int, *, defaults: bool) -> Setting | None:
    """The setting with new lists. With `defaults`, an attr that has one keeps it."""
    encoded = msgspec.msgpack.encode(op)
    dtypes = tuple(
        (port.name, min(port.dtypes)) for port in op.inputs if port.name in setting.dtypes
    )
    kept = tuple((attr.name, setting.attrs[attr.name]) for attr in op.attrs if attr.type != "json")
    draw = _search(encoded, dtypes, kept, rank, defaults)
    return draw and setting._replace(attrs=setting.attrs | draw[0], lists=draw[1])


def is_possible(op: Op, setting: Setting) -> bool:
    return _smallest_output(op, setting) > 0


@lru_cache(maxsize=512)
def _search(
    encoded: bytes,
    dtypes: tuple[tuple[str, DType], ...],
    kept: tuple[tuple[str, Any], ...],
    rank: int,
    defaults: bool,
) -> Draw | None:
    op = msgspec.msgpack.decode(encoded, type=Op)
    attrs = dict.fromkeys(attr.name for attr in op.attrs) | dict(kept)
    random, found = Random(rank * 2 + defaults), None
    tries = _TRIES if any(map(is_open, op.attrs)) else _TRIES // 20  # Shapes alone soon fit.
    for attempt in range(tries):
        # Long lists come first, since they show more; short ones are accepted more often.
        length = max(rank - attempt * rank // tries - attempt % 2, 1)
        draw = _draw(op, rank, length, defaults, random)
        size = _smallest_output(op, Setting(dict(dtypes), attrs | draw[0], "drawn", draw[1]))
        if size >= _FEWEST_ELEMENTS:
            return draw
        found = found or (draw if size else None)
        if found and rank == 1 and attempt > _TRIES // 20:  # There may be no larger one.
            break
    return found


def _smallest_output(op: Op, setting: Setting) -> int:
    calls = Calls(op, setting)
    wanted = dict(zip(calls.symbols, count(5)))
    binding = calls.near((), wanted | {name: prod(each) for name, each in setting.lists.items()})
    return min(prod(view.shape) for view in binding.outputs.values()) if binding else 0


def _draw(op: Op, rank: int, length: int, defaults: bool, random: Random) -> Draw:
    first = tuple(random.sample(_SIZES, rank))
    attrs: dict[str, Any] = {}
    lists: dict[str, Shape] = {}
    for port in op.inputs:
        names = [name for name in port.lists if name in symbols_in(op, [port])]
        if port.divider and port.divider not in attrs:
            axis = (rank - 1) // 2 if defaults else random.randrange(rank)
            attrs[port.divider] = axis - rank * random.randrange(2)
            lists = dict(zip(port.lists, (first[:axis], first[axis + 1 :]), strict=True)) | lists
        for name in names:
            lists.setdefault(name, _shape_like(first, random) if lists else first)
    for attr in filter(is_open, op.attrs):
        if attr.default is UNSET or not defaults:
            attrs[attr.name] = _integers(length, first, random)
    return attrs, lists


def _shape_like(shape: Shape, random: Random) -> Shape:
    changed = tuple(random.choice((size, size, random.choice(_SIZES))) for size in shape)
    return changed[: random.choice((None, None, 1, 2))]


def _integers(length: int, shape: Shape, random: Random) -> tuple[int, ...]:
    rank = len(shape)
    axes = [axis - rank * random.randrange(2) for axis in random.sample(range(rank), length)]
    kinds = (
        axes,
        axes,
        random.choices((-2, -1, 0, 1, 2, 3, 9), k=length),
        random.choices((1, 2, 3), k=length),
        random.choices((0, 1, 2, 3, random.choice((-1, 2))), k=2 * length),
        [shape[-1], -1],
        [2, *(3 if size == 1 else size for size in shape)],
    )
    return tuple(random.choice(kinds))
