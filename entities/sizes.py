"""Integer expressions of symbols and attrs: dimensions, `where` constraints and `dispatch`."""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache

from scellis.entities.errors import Place, ScellisError
from scellis.entities.syntax import Term, number_of, parse

_LARGEST = 2**63

# Each function with its number of arguments.
_FUNCTIONS: dict[tuple[str, int], Callable[..., int]] = {
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): operator.floordiv,
    ("//", 2): operator.floordiv,
    ("%", 2): operator.mod,
    ("<", 2): operator.lt,
    ("<=", 2): operator.le,
    (">", 2): operator.gt,
    (">=", 2): operator.ge,
    ("==", 2): operator.eq,
    ("!=", 2): operator.ne,
    ("and", 2): lambda a, b: bool(a and b),
    ("or", 2): lambda a, b: bool(a or b),
    ("not", 1): operator.not_,
    ("neg", 1): operator.neg,
    ("pos", 1): operator.pos,
    ("abs", 1): abs,
    ("min", 2): min,
    ("max", 2): max,
    ("where", 3): lambda condition, a, b: a if condition else b,
}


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
            message = f"{term.text[:40]!r} can't stand in an integer expression"
            raise ScellisError.of("record", message, hint, term.at)
    return tuple(terms)


def _is_integer(term: Term) -> bool:
    if term.form == "number":
        return isinstance(number_of(term.text), int)
    return term.form == "name" or (
        term.form == "call" and (term.text, len(term.args)) in _FUNCTIONS
    )


def names_in(size: int | str) -> list[str]:
    return list(dict.fromkeys(term.text for term in parse_size(size) if term.form == "name"))


def evaluate_size(size: int | str, names: Mapping[str, int]) -> int:
    values: list[int] = []
    for term in parse_size(size):
        if term.form == "name":
            value = names[term.text]
        elif term.form == "number":
            value = int(number_of(term.text))
        else:
            try:
                value = _FUNCTIONS[term.text, len(term.args)](*(values[arg] for arg in term.args))
            except ZeroDivisionError:
                message = f"{size!r} divides by zero for {describe_names(size, names)}"
                raise ScellisError.of("input", message) from None
        if abs(value) >= _LARGEST:
            raise ScellisError.of("limit", f"{str(size)[:80]!r} is past the limit of 2**63")
        values.append(int(value))
    return values[-1]


def describe_names(size: int | str, names: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {names[name]}" for name in names_in(size)) or "every call"
