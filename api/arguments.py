"""Refuses an argument of the wrong type at the call, rather than deep in the work."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import CO_VARARGS
from numbers import Integral, Real
from typing import Any, TypeVar

from scellis.entities.errors import ScellisError

Class = TypeVar("Class", bound=type)

# By how an annotation starts. Any other is left to the method.
_KINDS: dict[str, tuple[Any, str]] = {
    "str": (str, "a string"),
    "PathLike": ((str, os.PathLike), "a path"),
    "int": (Integral, "an integer"),
    "float": (Real, "a number"),
    "Iterable": (Iterable, "a list"),
    "Mapping": (Mapping, "a dict"),
    "Callable": (Callable, "a function"),
}


def checking_arguments(cls: Class) -> Class:
    """Hold each public method to its annotations, which must be text."""
    for name, method in list(vars(cls).items()):
        if callable(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _checking(method))
    return cls


def _checking(method: Any) -> Any:
    code, label = method.__code__, method.__qualname__.removesuffix(".__init__")
    texts = {name: text for name, text in method.__annotations__.items() if name != "return"}
    starts = {name: text.partition(" ")[0].partition("[")[0] for name, text in texts.items()}
    kinds = {name: _KINDS[start] for name, start in starts.items() if start in _KINDS}
    if not kinds:
        return method
    named = code.co_argcount + code.co_kwonlyargcount
    in_order = code.co_varnames[: code.co_argcount]
    by_keyword = frozenset(code.co_varnames[code.co_posonlyargcount : named])
    rest = code.co_varnames[named] if code.co_flags & CO_VARARGS else ""

    def check(name: str, value: object) -> None:
        if name not in kinds or (value is None and texts[name].endswith("| None")):
            return
        kind, wanted = kinds[name]
        if not isinstance(value, kind):
            subject = f"each of `{name}`" if name == rest else f"`{name}`"
            message = f"{subject} of {label}() must be {wanted}, not {value!r:.60}"
            hint = f"pass them one by one, or as *{name}" if name == rest else f"pass {wanted}"
            hint += ", and pass the inputs by name" * (name == "attrs")
            raise ScellisError.of("input", message, hint)

    @wraps(method)
    def checked(*values: Any, **keywords: Any) -> Any:
        for position, value in enumerate(values):
            check(in_order[position] if position < len(in_order) else rest, value)
        for name in keywords:
            if name in by_keyword:
                check(name, keywords[name])
        return method(*values, **keywords)

    return checked
