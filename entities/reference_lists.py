"""Lists in a reference: tuples of a formula's nodes."""

from collections.abc import Mapping

from scellis.entities.errors import ScellisError
from scellis.entities.formula import Formula
from scellis.entities.lists import List, Lists, Value
from scellis.entities.parameters import lists_of
from scellis.entities.records import Op

Lengths = Mapping[str, int]

_CHECKED_LENGTH = 2


class NodeLists(Lists):
    """The check knows no call, so without `lengths` any length fits any other."""

    def __init__(self, formula: Formula, op: Op, lengths: Lengths | None) -> None:
        self._formula, self._op, self._lengths = formula, op, lengths
        self._declared = {attr.name: attr.length for attr in op.attrs if attr.length}

    def call(self, op: str, *args: int) -> int:
        return self._formula.call(op, *args)

    def const(self, value: int) -> int:
        return self._formula.const(value)

    def known(self, value: int) -> int | None:
        formula, found = self._formula, dict[int, int]()
        for number in formula.schedule(value):
            op, kind, args, constant = formula.nodes[number]
            if kind != "i32" or op not in {"const", "+", "-", "*"}:
                return None
            a, b = (found[arg] for arg in args) if args else (0, 0)
            found[number] = {"const": constant, "+": a + b, "-": a - b, "*": a * b}[op]
            if abs(found[number]) >= 2**31:
                return None
        return found[value]

    def named(self, name: str) -> List:
        if name not in lists_of(self._op):
            message = f"{name!r} lies beside an axis, so a reference sees only prod({name})"
            raise ScellisError.of("record", message, "a `let` of the record can pass it on")
        if self._lengths is None:
            length = self._declared.get(name, _CHECKED_LENGTH)
        else:
            length = self._lengths.get(name, 0)
        return tuple(self._formula.param(f"{name}_{at}", "i32") for at in range(length))

    def pick(self, items: List, position: Value, name: str) -> Value:
        """An element of the list `name`, or of one without a name."""
        try:
            return self.element(items, position)
        except ScellisError as error:
            if self._lengths is not None:
                raise
            if name in self._declared:
                raise ScellisError.of("record", error.problems[0].message) from None
            return position

    def spread(self, *args: Value) -> list[List]:
        if self._lengths is None:
            length = min(len(each) for each in args if isinstance(each, tuple))
            args = tuple(each[:length] if isinstance(each, tuple) else each for each in args)
        return super().spread(*args)

    def _put(self, items: List, positions: Value, values: Value) -> List:
        try:
            return super()._put(items, positions, values)
        except ScellisError:
            if self._lengths is not None:
                raise
            return items
