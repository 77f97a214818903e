"""Finds sizes that a signature allows, as near as can be to the sizes that a case asks for."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from scellis.entities.calls.matching import Scope
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.parameters import known_names, let_order
from scellis.entities.grammar.sizes import evaluate_size, holds, names_in, parse_size
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import Dim

Names = dict[str, Any]

_NEARBY = 64
_POWERS = [2**power for power in range(17)]


def rules_of(op: Op) -> list[str]:
    """`where`, each `max` and range, and that no dimension is empty: no kernel gets that."""
    rules = list(op.where)
    for port in (*op.inputs, *op.outputs):
        rules += [f"({size}) > 0" for size in port.sizes if not _is_plain(size, op)]
        bounded = (dim for dim in port.dims if isinstance(dim, Dim) and dim.max is not None)
        rules += [f"({dim.name}) <= ({dim.max})" for dim in bounded]
    for attr in (attr for attr in op.attrs if attr.type == "int"):
        ends = zip((">=", "<="), attr.range or (), strict=False)
        rules += [f"{attr.name} {sign} {int(end)}" for sign, end in ends if end is not None]
    return list(dict.fromkeys(rules))


def _is_plain(size: int | str, op: Op) -> bool:
    return isinstance(size, int) or (
        size.isidentifier() and size not in op.let and all(attr.name != size for attr in op.attrs)
    )


class Sizing:
    """An op's rules, each with the symbols and attrs that it depends on, through `let`s too."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self._verdicts: dict[tuple[Any, ...], bool] = {}  # A search asks the same again and again.
        behind: dict[str, list[str]] = {}

        def uses(text: str) -> list[str]:
            found = (each for name in names_in(text) for each in behind.get(name, [name]))
            return list(dict.fromkeys(found))

        for name in let_order(op):
            behind[name] = uses(op.let[name])
        self._uses = {rule: uses(rule) for rule in rules_of(op)}
        required = known_names(op, optional=False).keys()
        self._needs = {  # In a `let`, the symbol of an absent input is 0.
            rule: (required & used) | (set(names_in(rule)) - op.let.keys())
            for rule, used in self._uses.items()
        }

    def nearest_allowed(self, wanted: Names, movable: Collection[str]) -> Names | None:
        """Change the `movable` names, a step at a time, until no rule is broken."""
        names = dict(wanted)
        rules = [rule for rule, needs in self._needs.items() if needs <= names.keys()]
        broken = self._broken(rules, names)
        while broken:
            for move in self._moves(broken[0], names, movable):
                moved = names | move
                if self._holds(broken[0], moved) and (
                    len(left := self._broken(rules, moved)) < len(broken)
                ):
                    names, broken = moved, left
                    break
            else:
                return None
        if sum(names[name] != wanted[name] for name in movable) > 1:
            for name in movable:  # Names that moved together each go back as far as they can.
                landmarks = [number for rule in rules for number in numbers_in(rule)]
                sizes = [names[name], *_candidates(wanted[name], landmarks)]
                sizes.sort(key=lambda size: (abs(size - wanted[name]), -size))
                fitting = (size for size in sizes if not self._broken(rules, names | {name: size}))
                names[name] = next(fitting)
        return names

    def _broken(self, rules: list[str], names: Names) -> list[str]:
        return [rule for rule in rules if not self._holds(rule, names)]

    def _holds(self, rule: str, names: Names) -> bool:
        key = (rule, *[names.get(name, ...) for name in self._uses[rule]])
        if key not in self._verdicts:
            self._verdicts[key] = _holds_in(rule, Scope(self._op, names))
        return self._verdicts[key]

    def _moves(self, rule: str, names: Names, movable: Collection[str]) -> Iterator[dict[str, int]]:
        """One name alone, the smallest change first; then all of the rule's names together."""
        free = [name for name in self._uses[rule] if name in movable]
        values = (names.get(name) for name in self._uses[rule])
        landmarks = [*numbers_in(rule), *(abs(each) for each in values if isinstance(each, int))]
        steps = [(name, size) for name in free for size in _candidates(names[name], landmarks)]
        steps.sort(key=lambda step: (abs(step[1] - names[step[0]]), -step[1]))
        yield from ({name: size} for name, size in steps)
        yield from (dict.fromkeys(free, size) for _, size in steps)


def _holds_in(rule: str, scope: Scope) -> bool:
    try:
        return holds(rule, scope)
    except ScellisError:
        return False


def _candidates(size: int, landmarks: list[int]) -> list[int]:
    marks = [mark for mark in landmarks if mark]
    found = chain(
        range(size - _NEARBY, size + _NEARBY + 1),
        _POWERS,
        (mark + step for mark in marks for step in (-1, 0, 1)),
        (mark * (size // mark + step) for mark in marks for step in (0, 1)),
        (one * other for one in marks for other in marks),
    )
    return sorted({each for each in found if each > 0})


def numbers_in(size: int | str) -> list[int]:
    """The integers that an expression spells out, which are its tile sizes and thresholds."""
    return [evaluate_size(term.text, {}) for term in parse_size(size) if term.form == "number"]
