"""The types that a buffer can hold, with WGSL's rules for their alignment and size."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from scellis.entities.wgsl.constants import Constants, Unreadable
from scellis.entities.wgsl.module import Declaration, Tokens, bracketed

_SCALAR_BYTES = {"f32": 4, "i32": 4, "u32": 4, "f16": 2}
_SUFFIXES = {"f": "f32", "i": "i32", "u": "u32", "h": "f16"}
_SHAPED = re.compile(r"(?:vec|mat([2-4])x)([2-4])([fiuh]?)")
_MOST_DEPTH = 32


@dataclass(frozen=True, eq=False, repr=False)  # Types share parts, so a walk may be exponential.
class Type:
    """A scalar; or `count` of an `element`, as vectors, matrices and arrays are; or a struct."""

    size: int  # an array of run-time length counts as one element
    align: int
    scalars: frozenset[str]
    dense: bool = True  # whether no byte is padding
    atomic: bool = False
    element: "Type | None" = None
    count: int = 0
    members: tuple[tuple[str, int, "Type"], ...] = ()  # each with its name and offset
    depth: int = 0

    def items(self) -> Iterator[tuple[int, "Type"]]:
        """Each element, with its offset."""
        if element := self.element:
            stride = _round_up(element.size, element.align)
            yield from ((index * stride, element) for index in range(self.count))


class Types:
    def __init__(self, declarations: Mapping[str, Declaration]) -> None:
        self._declarations = declarations
        self.constants = Constants(declarations)
        self._named: dict[str, Type] = {}

    def of(self, tokens: Tokens, depth: int = 0) -> Type:
        found = self._read(tokens, depth + 1) if tokens and depth < _MOST_DEPTH else None
        if found is None or found.depth > _MOST_DEPTH:
            raise Unreadable(f"`{''.join(tokens)[:60]}` is not a type that a buffer can hold")
        return found

    def _read(self, tokens: Tokens, depth: int) -> Type | None:
        name = tokens[0]
        if declared := self._declarations.get(name):
            if name not in self._named:
                is_alias = declared.kind == "alias"
                self._named[name] = (
                    self.of(declared.value, depth) if is_alias else self._struct(declared, depth)
                )
            return self._named[name]
        if size := _SCALAR_BYTES.get(name):
            return Type(size, size, frozenset([name]))
        arguments = bracketed(tokens, 1)[0] if len(tokens) > 1 else []
        if (shaped := _SHAPED.fullmatch(name)) and (arguments or shaped[3]):
            scalar = self.of(arguments[0] if arguments else [_SUFFIXES[shaped[3]]], depth)
            rows = int(shaped[2])
            vector = replace(_array(scalar, rows), align=scalar.size * (rows + rows % 2))
            return _array(vector, int(shaped[1])) if shaped[1] else vector
        if name == "atomic" and arguments:
            return replace(self.of(arguments[0], depth), atomic=True)
        if name == "array" and arguments:
            count = self.constants.integer(arguments[1]) if arguments[1:] else 1
            return _array(self.of(arguments[0], depth), count) if count > 0 else None
        return None

    def _struct(self, declared: Declaration, depth: int) -> Type:
        if not declared.members:
            raise Unreadable(f"`{declared.name[:60]}` is not a type with members")
        members, end, widest = [], 0, 1
        for member in declared.members:
            kind = self.of(member.type, depth)
            align = self._at_least(1, member, "align") or kind.align
            members.append((member.name, _round_up(end, align), kind))
            end = members[-1][1] + (self._at_least(kind.size, member, "size") or kind.size)
            widest = max(widest, align)
        kinds, size = [kind for _, _, kind in members], _round_up(end, widest)
        return Type(
            size,
            widest,
            frozenset().union(*(kind.scalars for kind in kinds)),
            dense=size == sum(kind.size for kind in kinds if kind.dense),
            atomic=any(kind.atomic for kind in kinds),
            members=tuple(members),
            depth=1 + max(kind.depth for kind in kinds),
        )

    def _at_least(self, least: int, member: Declaration, attribute: str) -> int | None:
        for tokens in member.attributes.get(attribute, ()):
            if (value := self.constants.integer(tokens)) < least:
                raise Unreadable(f"@{attribute}({value}) is too small for `{member.name[:60]}`")
            return value
        return None


def _array(element: Type, count: int) -> Type:
    stride = _round_up(element.size, element.align)
    dense = element.dense and stride == element.size
    return replace(
        element,
        size=count * stride,
        dense=dense,
        element=element,
        count=count,
        members=(),
        depth=element.depth + 1,
    )


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
