"""A tensor as its caller holds it, and as references and kernels see it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, pairwise
from math import prod
from typing import Any, NamedTuple

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import Dim, DType, Port, list_name

Shape = tuple[int, ...]


class View(Struct, frozen=True):
    """The ABI's tensor is `broadcast(transpose(t, permutation).reshape(own_shape), abi_shape)`."""

    dtype: DType
    shape: Shape  # as the caller holds it
    permutation: tuple[int, ...]
    own_batch: Shape  # its own "...", before broadcasting
    batch: Shape  # the call's "..."; empty if the port has none
    sizes: Shape  # the dimensions after "..."

    @property
    def own_shape(self) -> Shape:
        return self.own_batch + self.sizes

    @property
    def abi_shape(self) -> Shape:
        return self.batch + self.sizes

    @property
    def is_plain(self) -> bool:
        """Whether the caller's row-major elements are already the ABI's, in the same order."""
        moved = [axis for axis in self.permutation if self.shape[axis] != 1]
        return moved == sorted(moved) and prod(self.own_batch) == prod(self.batch)

    def walk(self) -> list[tuple[int, int]]:
        """(size, stride) pairs that visit the caller's row-major elements in the ABI's order."""
        own = [(self.shape[axis], prod(self.shape[axis + 1 :])) for axis in self.permutation]
        padded = [(1, 0)] * (len(self.batch) - len(self.own_batch)) + own
        leading = zip(self.batch, padded, strict=False)
        spread = [(size, stride if own_size == size else 0) for size, (own_size, stride) in leading]
        return spread + padded[len(self.batch) :]


class Layout(NamedTuple):
    """Which of the caller's axes make up "..." and each later dimension of a port."""

    batch: tuple[int, ...]
    dims: list[tuple[int, ...]]

    @property
    def permutation(self) -> tuple[int, ...]:
        return tuple(chain(self.batch, *self.dims))


def lay_out(port: Port, rank: int, attrs: Mapping[str, Any], what: str) -> Layout:
    """Attrs place their dimensions first; the others take the remaining axes in order."""
    dims = port.dims
    fixed = sum(not (isinstance(dim, Dim) and dim.axis) for dim in dims)
    chosen = [_chosen_axes(dim, rank, fixed, attrs, what) for dim in dims]
    taken = [axis for axes in chosen for axis in axes or ()]
    if len(set(taken)) < len(taken):
        raise ScellisError.of("input", f"the attrs choose one axis of {what} twice")
    free = [axis for axis in range(rank) if axis not in taken]
    leading = len(free) - fixed
    if leading < 0 or (leading and not port.batched):
        needed = f"{'at least ' * port.batched}{fixed + len(taken)}"
        message = f"{what} has {_rank(rank)}, but its shape {spell_shape(port)} needs {needed}"
        hint = "add an axis of size 1 where one is missing" if rank < len(port.dims) else None
        raise ScellisError.of("input", message, hint)
    trailing = iter(free[leading:])
    groups = [(next(trailing),) if axes is None else axes for axes in chosen]
    return Layout(tuple(free[:leading]), groups)


def in_order(lengths: Sequence[int], leading: int = 0) -> Layout:
    """Each dimension takes that many of the next axes."""
    ends = pairwise(accumulate(lengths, initial=leading))
    return Layout(tuple(range(leading)), [tuple(range(*each)) for each in ends])


def lay_out_lists(port: Port, rank: int, names: Mapping[str, Any], what: str) -> Layout:
    """An axis cuts the shape in two; else one list takes the axes that the others leave."""
    if port.divider:
        (axis,) = _chosen_axes(port.dims[1], rank, 0, names, what) or ()
        return in_order([axis, 1, rank - axis - 1])
    open_lists = [name for name in port.lists if name not in names] or port.lists
    free = port.dims.index(f"*{open_lists[-1]}")
    lengths = [
        0 if at == free else 1 if (name := list_name(dim)) is None else len(names[name] or ())
        for at, dim in enumerate(port.dims)
    ]
    if sum(lengths) > rank:
        needs = f"its shape {spell_shape(port)} needs at least {sum(lengths)}"
        raise ScellisError.of("input", f"{what} has {_rank(rank)}, but {needs}")
    lengths[free] = rank - sum(lengths)
    return in_order(lengths)


def is_kept(dim: Dim, attrs: Mapping[str, Any]) -> bool:
    return bool(attrs[dim.keep] if isinstance(dim.keep, str) else dim.keep)


def _chosen_axes(
    dim: int | str | Dim, rank: int, fixed: int, attrs: Mapping[str, Any], what: str
) -> tuple[int, ...] | None:
    if not isinstance(dim, Dim) or dim.axis is None:
        return None
    if dim.name is None and not is_kept(dim, attrs):
        return ()
    value = attrs[dim.axis]
    if value is None:
        return tuple(range(rank - fixed))
    axes = value if isinstance(value, tuple) else (value,)
    for axis in axes:
        if not -rank <= axis < rank:
            message = f"attr {dim.axis!r} names axis {axis}, but {what} has {_rank(rank)}"
            hint = f"choose from {-rank} to {rank - 1}" if rank else None
            raise ScellisError.of("input", message, hint)
    return tuple(sorted(axis % rank for axis in axes))


def broadcast(first: Sequence[int], second: Sequence[int]) -> Shape | None:
    """NumPy's rule; None if the shapes don't fit."""
    rank = max(len(first), len(second))
    pairs = list(
        zip(*([1] * (rank - len(each)) + list(each) for each in (first, second)), strict=True)
    )
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in pairs)


def spell_shape(port: Port) -> str:
    parts = [(dim.name or "1") if isinstance(dim, Dim) else str(dim) for dim in port.shape or ()]
    return f"[{', '.join(parts)}]"


def _rank(rank: int) -> str:
    return f"{rank} dimension{'s' * (rank != 1)}"
