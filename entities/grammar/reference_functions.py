"""The functions that a reference may call, on numbers, lists and strings."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from scellis.entities.errors import ScellisError
from scellis.entities.grammar.formula import ARITY, REDUCTIONS, Formula
from scellis.entities.grammar.lists import FORMS, check_forms
from scellis.entities.grammar.parameters import choice_position
from scellis.entities.grammar.reference_lists import Made, NodeLists, numbers
from scellis.entities.grammar.syntax import Term, parse
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.signature import Attr

_SYNONYMS = {"maximum": "max", "minimum": "min", "ln": "log", "clip": "clamp"}
_DEFINED = {  # Functions that are written in the grammar itself, with their arity.
    "clamp": (3, "min(max(a, b), c)"),
    "relu": (1, "max(a, 0)"),
    "rsqrt": (1, "1 / sqrt(a)"),
    "square": (1, "a * a"),
    "isfinite": (1, "not (isnan(a) or isinf(a))"),
}

parse_once = cache(parse)  # for our own few texts; an author's may be large

Build = Callable[[Sequence[Term], Mapping[str, int]], int]


class Functions:
    def __init__(self, formula: Formula, lists: NodeLists, build: Build) -> None:
        self.formula, self._lists, self._build = formula, lists, build

    def apply(self, name: str, args: list[Made]) -> Made:
        """A function of numbers goes through lists element by element."""
        name = _SYNONYMS.get(name, name)
        if name in {"==", "!="} and {type(arg) for arg in args} == {Attr, str}:
            attr, choice = args if isinstance(args[0], Attr) else args[::-1]
            position = self.formula.const(choice_position(attr, choice))
            return self.formula.call(name, self.formula.param(attr.name, "i32"), position)
        has_list = any(isinstance(arg, tuple) for arg in args)
        args = list(map(numbers, args))
        if name in FORMS and (has_list or name not in REDUCTIONS):
            check_forms(name, ("list" if isinstance(arg, tuple) else "int" for arg in args))
            return self._lists.apply(name, *args)
        if has_list:
            return tuple(self._call(name, list(row)) for row in self._lists.spread(*args))
        return self._call(name, args)

    def _call(self, name: str, args: list[int]) -> int:
        if name == "like" and len(args) == 2:
            return self.formula.cast(args[0], self.formula.nodes[args[1]].kind)
        arity = _DEFINED[name][0] if name in _DEFINED else ARITY.get(name)
        if name in REDUCTIONS and arity != len(args) and (arity is None or len(args) == 1):
            raise _refusal(f"a reduction names its index: {name}[k](x[..., k])")
        if arity is None:
            hint = nearest(name, [*ARITY, *_DEFINED])
            raise _refusal(f"unknown function {name!r:.70}", hint=hint)
        while name in {"min", "max"} and len(args) > 2:
            args.append(self.formula.call(name, args.pop(), args.pop()))
        if len(args) != arity:
            raise _refusal(f"`{name}` takes {arity} argument{'s' * (arity > 1)}, not {len(args)}")
        if name in _DEFINED:
            terms = parse_once(_DEFINED[name][1], "expression")
            return self._build(terms, dict(zip("abc", args, strict=False)))
        last = self.formula.nodes[args[-1]]
        if name == "pow" and (last.op, last.value) == ("const", 2):
            return self.formula.call("*", *[self.formula.cast(args[0], "float")] * 2)
        return self.formula.call(name, *args)


def _refusal(message: str, hint: str | None = None) -> ScellisError:
    return ScellisError.of("record", message, hint)
