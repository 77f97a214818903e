"""Lists in a reference: tuples of a formula's nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

from scellis.entities.errors import ScellisError
from scellis.entities.grammar.formula import Formula
from scellis.entities.grammar.lists import List, Lists, Value
from scellis.entities.grammar.parameters import flat_names, known_names, lists_of, lone_string
from scellis.entities.grammar.syntax import Term
from scellis.entities.schema.records import Op

Lengths = Mapping[str, int]
Made = Any
"""What a term stands for: a node, a tuple of nodes, a string, or an attr that chooses a string."""

_CHECKED_LENGTH = 2


def numbers(made: Made) -> int | List:
    if not isinstance(made, int | tuple):
        raise lone_string()
    return made


def one_number(made: Made) -> int:
    if isinstance(number := numbers(made), tuple):
        message = "a list stands where a number is needed"
        raise ScellisError.of("record", message, "use ravel(list, sizes)")
    return number


class NodeLists(Lists):
    """The check knows no call, so without `lengths` any length fits any other."""

    def __init__(self, formula: Formula, op: Op, lengths: Lengths | None) -> None:
        self._formula, self._lengths = formula, lengths
        self._declared = {attr.name: attr.length for attr in op.attrs if attr.length}
        self._visible, known = lists_of(op), known_names(op)
        self._flat = {name for name in flat_names(op) if known.get(name) == "list"}

    def call(self, op: str, *args: int) -> int:
        return self._formula.call(op, *args)

    def const(self, value: int) -> int:
        return self._formula.const(value)

    def known(self, value: int) -> int | None:
        formula, found = self._formula, dict[int, int]()
        formula.spend(len(needed := formula.schedule(value)))
        for number in needed:
            op, kind, args, constant = formula.nodes[number]
            if kind != "i32" or op not in {"const", "+", "-", "*"}:
                return None
            a, b = (found[arg] for arg in args) if args else (0, 0)
            found[number] = {"const": constant, "+": a + b, "-": a - b, "*": a * b}[op]
            if abs(found[number]) >= 2**31:
                return None
        return found[value]

    def named(self, name: str) -> List:
        if name not in self._visible:
            message = f"{name!r} lies beside an axis, so a reference sees only prod({name})"
            raise ScellisError.of("record", message, "a `let` of the record can pass it on")
        if self._lengths is None:
            length = self._declared.get(name, _CHECKED_LENGTH)
        else:
            length = self._lengths.get(name, 0)
        return tuple(self._formula.param(f"{name}_{at}", "i32") for at in range(length))

    def products(self, terms: Sequence[Term]) -> dict[int, int]:
        """The nodes for the terms of each `prod(S)` of a dimension list, by their positions.

        A kernel is given that product whole, so it is the same code for every rank.
        """
        flat = self._flat - {term.text for term in terms if term.form == "binding"}
        found = {}
        for position, term in enumerate(terms):
            if (term.form, term.text, len(term.args)) == ("call", "prod", 1):
                arg = terms[term.args[0]]
                if arg.form == "name" and arg.text in flat:
                    found[term.args[0]] = found[position] = self._formula.param(arg.text, "i32")
        return found

    def pick(self, term: Term, items: List, args: list[Made], name: str = "") -> Value:
        """An element of the record's list `name`, or of one that the reference has made."""
        if term.batched or len(args) != 1:
            raise ScellisError.of("record", f"the list {term.text!r} takes one index")
        position = numbers(args[0])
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
