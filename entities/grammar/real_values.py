"""Expressions of symbols and attrs that give a float: for a kernel's uniforms and overrides."""

import math
import operator
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

from scellis.entities.errors import ScellisError
from scellis.entities.grammar.sizes import ARITHMETIC
from scellis.entities.grammar.syntax import Term, number_of, parse

_FUNCTIONS: dict[tuple[str, int], Callable[..., float]] = ARITHMETIC | {
    ("/", 2): operator.truediv,
    ("pow", 2): math.pow,
    ("rsqrt", 1): lambda x: 1 / math.sqrt(x),
    ("where", 3): lambda condition, a, b: a if condition else b,
    **{
        (name, 1): getattr(math, name)
        for name in ("sqrt", "exp", "log", "log2", "sin", "cos", "floor", "ceil")
    },
}
_LONGEST = 1000


def real_fault(text: str, known: Collection[str]) -> str | None:
    if len(text) > _LONGEST:
        return f"an expression has at most {_LONGEST} characters"
    try:
        terms = _terms(text)
    except ScellisError as error:
        return f"in {text!r:.80}: {error.problems[0].message}"
    for term in terms:
        if term.form == "name":
            if term.text not in known and term.text != "pi":
                return f"{term.text!r:.70} is neither a numeric attr nor a symbol"
        elif term.form != "number" and (
            term.form != "call" or (term.text, len(term.args)) not in _FUNCTIONS
        ):
            return f"{term.text!r:.40} can't stand in a kernel's float expression"
    return None


def evaluate_real(text: str, names: Mapping[str, float]) -> float:
    """In float64. What has no value, such as 1 / 0, is NaN, so that `where` can pass it over."""
    values: list[float] = []
    for term in _terms(text):
        try:
            if term.form == "name":
                value = names.get(term.text, math.pi)
            elif term.form == "number":
                value = number_of(term.text)
            else:
                value = _FUNCTIONS[term.text, len(term.args)](*(values[arg] for arg in term.args))
            values.append(float(value))
        except (ArithmeticError, ValueError):
            values.append(math.nan)
    return values[-1]


@lru_cache(1024)
def _terms(text: str) -> list[Term]:
    return parse(text, "expression")
