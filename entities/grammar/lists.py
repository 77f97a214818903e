"""Lists of integers. Integer expressions work on numbers and references on nodes, by these rules.

A list's length is always known, so a reference unrolls it and no kernel holds one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce
from typing import Literal

from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import MAX_LIST

List = tuple[int, ...]
Value = int | List
Form = Literal["int", "list", "any"]

# Each function's arguments and result. An "any" result has the form of the last argument.
FORMS: dict[str, tuple[tuple[Form, ...], Form]] = {
    **dict.fromkeys(("len", "sum", "prod", "all", "any"), (("list",), "int")),
    "range": (("int",), "list"),
    "count": (("list", "any"), "any"),
    "put": (("list", "any", "any"), "list"),
    "ravel": (("list", "list"), "int"),
    "unravel": (("int", "list"), "list"),
    "keep": (("list", "list"), "list"),
}
_FOLDS = {"sum": ("+", 0), "prod": ("*", 1), "all": ("and", 1), "any": ("or", 0)}


def check_forms(name: str, given: Iterable[Form]) -> None:
    wanted, found = FORMS[name][0], list(given)
    if len(found) != len(wanted) or any(
        form not in {"any", each} for form, each in zip(wanted, found, strict=True)
    ):
        words = {"int": "a number", "list": "a list", "any": "a number or a list"}
        takes = ", then ".join(words[form] for form in wanted)
        raise ScellisError.of("record", f"`{name}` takes {takes}")


def joined(parts: Iterable[Value]) -> List:
    """`[a, b]`: a list among the parts gives all its elements."""
    whole = tuple(each for part in parts for each in _as_list(part))
    _check_length(len(whole))
    return whole


class Lists(ABC):
    """The functions of lists, in terms of those of numbers."""

    @abstractmethod
    def call(self, op: str, *args: int) -> int: ...

    @abstractmethod
    def const(self, value: int) -> int: ...

    @abstractmethod
    def known(self, value: int) -> int | None:
        """The number itself, if it is the same in every call of these ranks."""

    def apply(self, name: str, *args: Value) -> Value:
        """A function of FORMS, whose arguments have been checked."""
        if name in _FOLDS:
            return self._fold(name, _as_list(args[0]))
        result: Value = getattr(self, f"_{name}")(*args)
        return result

    def spread(self, *args: Value) -> list[List]:
        """The arguments for each element: a number goes with every one."""
        lengths = sorted({len(each) for each in args if isinstance(each, tuple)})
        if len(lengths) > 1:
            message = f"a list of {lengths[0]} meets a list of {lengths[-1]}"
            raise ScellisError.of("input", message)
        columns = (each if isinstance(each, tuple) else (each,) * lengths[0] for each in args)
        return list(zip(*columns, strict=True))

    def element(self, items: List, position: Value) -> Value:
        """A negative position counts from the end."""
        if isinstance(position, tuple):
            return joined(self.element(items, each) for each in position)
        if (known := self.known(position)) is not None:
            return items[_inside(known, items)]
        found = self.const(0)
        for at, item in enumerate(items):
            found = self.call("where", self._names(position, at, items), item, found)
        return found

    def _names(self, position: int, at: int, items: List) -> int:
        tests = (self.call("==", position, self.const(each)) for each in (at, at - len(items)))
        return self.call("or", *tests)

    def _fold(self, name: str, items: Iterable[int]) -> int:
        op, identity = _FOLDS[name]
        return reduce(lambda total, item: self.call(op, total, item), items, self.const(identity))

    def _constant(self, value: int, function: str) -> int:
        if (known := self.known(value)) is None:
            message = f"`{function}` needs constants here, since it decides a list's length"
            raise ScellisError.of("record", message, "compute the list in the record's `let`")
        return known

    def _len(self, items: List) -> int:
        return self.const(len(items))

    def _range(self, count: int) -> List:
        _check_length(length := self._constant(count, "range"))
        return tuple(map(self.const, range(length)))

    def _count(self, items: List, wanted: Value) -> Value:
        if isinstance(wanted, tuple):
            return joined(self._count(items, each) for each in wanted)
        return self._fold("sum", (self.call("==", item, wanted) for item in items))

    def _put(self, items: List, positions: Value, values: Value) -> List:
        changed = list(items)
        for position, value in self.spread(_as_list(positions), values):
            if (known := self.known(position)) is not None:
                changed[_inside(known, items)] = value
            else:
                changed = [
                    self.call("where", self._names(position, at, items), value, item)
                    for at, item in enumerate(changed)
                ]
        return tuple(changed)

    def _keep(self, items: List, mask: List) -> List:
        return tuple(item for item, on in self.spread(items, mask) if self._constant(on, "keep"))

    def _ravel(self, position: List, sizes: List) -> int:
        """-1 for a position outside, so that it is outside the flat dimension too."""
        flat, tests = self.const(0), []
        for at, size in self.spread(position, sizes):
            flat = self.call("+", self.call("*", flat, size), at)
            tests += [self.call(">=", at, self.const(0)), self.call("<", at, size)]
        return self.call("where", self._fold("all", tests), flat, self.const(-1))

    def _unravel(self, flat: int, sizes: List) -> List:
        position = []
        for size in reversed(sizes[1:]):
            rest = self.call("//", flat, size)
            position.append(self.call("-", flat, self.call("*", rest, size)))
            flat = rest
        return (flat, *reversed(position)) if sizes else ()


def _as_list(value: Value) -> List:
    return value if isinstance(value, tuple) else (value,)


def _inside(position: int, items: List) -> int:
    if not -len(items) <= position < len(items):
        raise ScellisError.of("input", f"position {position} is outside a list of {len(items)}")
    return position


def _check_length(length: int) -> None:
    if length > MAX_LIST:
        raise ScellisError.of("limit", f"a list has at most {MAX_LIST} elements, not {length}")
