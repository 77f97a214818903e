"""Integer expressions of symbols and attrs: dimensions, `let`s, `where` rules and `dispatch`."""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace

from scellis.entities.errors import Place, ScellisError
from scellis.entities.grammar.lists import FORMS, Lists, Value, joined
from scellis.entities.grammar.syntax import Term, number_of, parse

Names = Mapping[str, Any]
"""Each is an int, a tuple of them, None for a null list, or a string attr's choice."""

_LARGEST = 2**63

# Each function with its number of arguments. These mean the same for integers and for reals.
ARITHMETIC: dict[tuple[str, int], Callable[..., Any]] = {
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("//", 2): operator.floordiv,
    ("%", 2): operator.mod,
    ("<", 2): operator.lt,
    ("<=", 2): operator.le,
    (">", 2): operator.gt,
    (">=", 2): operator.ge,
    ("==", 2): operator.eq,
    ("!=", 2): operator.ne,
    ("neg", 1): operator.neg,
    ("pos", 1): operator.pos,
    ("abs", 1): abs,
    ("min", 2): min,
    ("max", 2): max,
}
_FUNCTIONS: dict[tuple[str, int], Callable[..., int]] = ARITHMETIC | {
    ("/", 2): operator.floordiv,
    ("and", 2): lambda a, b: bool(a and b),
    ("or", 2): lambda a, b: bool(a or b),
    ("not", 1): operator.not_,
    ("where", 3): lambda condition, a, b: a if condition else b,
}


class _Numbers(Lists):
    def call(self, op: str, *args: int) -> int:
        value = int(_FUNCTIONS[op, len(args)](*args))
        if abs(value) >= _LARGEST:
            raise OverflowError
        return value

    def const(self, value: int) -> int:
        return value

    def known(self, value: int) -> int:
        return value

    def each(self, op: str, *args: Any) -> Value:
        if tuple in map(type, args):
            return tuple(self.call(op, *row) for row in self.spread(*args))
        return self.call(op, *args)


_NUMBERS = _Numbers()


@lru_cache(maxsize=4096)
def parse_size(size: int | str) -> tuple[Term, ...]:
    text = str(size).strip()
    if text.isascii() and text.isidentifier():  # Most records never need the parser.
        return (Term("name", text, (), Place()),)
    if text.isascii() and text.isdigit():
        terms = [Term("number", text, (), Place())]
    else:
        terms = parse(text, "expression")
    for term in terms:
        if not _is_integer(term):
            hint = "use integers, symbols, int attrs, + - * / %, comparisons, min, max and where"
            if term.text in ("ceil", "floor"):
                hint = "`/` rounds down; to round batch / 64 up, write (batch + 63) / 64"
            message = f"{term.text[:40]!r} can't stand in an integer expression"
            raise ScellisError.of("record", message, hint, term.at)
    return tuple(terms)


def _is_integer(term: Term) -> bool:
    match term.form:
        case "number":
            return isinstance(number_of(term.text), int)
        case "index":
            return len(term.args) == 1 and not term.batched
        case "call":
            called = term.text, len(term.args)
            return term.text in FORMS or called in _FUNCTIONS or called == ("default", 2)
    return term.form in {"name", "string", "list"}


@lru_cache(maxsize=4096)
def _names_in(size: int | str) -> tuple[str, ...]:
    named = (term.text for term in parse_size(size) if term.form in {"name", "index"})
    return tuple(dict.fromkeys(named))


def names_in(size: int | str) -> list[str]:
    return list(_names_in(size))


def evaluate_size(size: int | str, names: Names) -> int:
    value = evaluate(size, names)
    assert isinstance(value, int)
    return value


def holds(rule: str, names: Names) -> bool:
    """A list holds if each of its elements does."""
    value = evaluate(rule, names)
    return all(value) if isinstance(value, tuple) else bool(value)


def evaluate(size: int | str, names: Names) -> Value:
    given = tuple([names[name] for name in _names_in(size)])
    try:
        return _value_of(size, given)
    except ZeroDivisionError:
        message = f"{size!r} divides by zero for {describe_names(size, names)}"
        raise ScellisError.of("input", message) from None
    except OverflowError:
        raise ScellisError.of("limit", f"{str(size)[:80]!r} is past the limit of 2**63") from None
    except ScellisError as error:
        problem = error.problems[0]
        message = f"{problem.message}, in {size!r} for {describe_names(size, names)}"
        raise ScellisError(replace(problem, message=message)) from None


@lru_cache(2**14)
def _value_of(size: int | str, given: tuple[Any, ...]) -> Value:
    """Proofs and runs ask for the same few values again and again."""
    names, values = dict(zip(_names_in(size), given, strict=True)), list[Any]()
    for step in _steps(size):
        values.append(step(names, values))
    result: Value = values[-1]
    return result


def describe_names(size: int | str, names: Names) -> str:
    spelled = (f"{name} = {spell(names[name])}" for name in _names_in(size))
    return ", ".join(spelled) or "every call"


def spell(value: object) -> str:
    return "null" if value is None else str(list(value) if isinstance(value, tuple) else value)


_Step = Callable[[Names, list[Any]], Any]


@lru_cache(maxsize=4096)
def _steps(size: int | str) -> list[_Step]:
    terms = parse_size(size)
    return [_step(term, terms) for term in terms]


def _step(term: Term, terms: tuple[Term, ...]) -> _Step:
    text, args = term.text, term.args
    if term.form in {"number", "string"}:
        constant = number_of(text) if term.form == "number" else text
        return lambda names, values: constant
    if term.form == "name":
        return lambda names, values: () if names[text] is None else names[text]
    if term.form == "index":
        return lambda names, values: _NUMBERS.element(names[text] or (), values[args[0]])
    if term.form == "list":
        return lambda names, values: joined(values[arg] for arg in args)
    if text == "default":
        return lambda names, values: values[args[names[terms[args[0]].text] is None]]
    function = partial(_NUMBERS.apply if text in FORMS else _NUMBERS.each, text)
    return lambda names, values: function(*[values[arg] for arg in args])
