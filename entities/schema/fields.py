"""Every way in which JSON values miss a schema. msgspec decides, but stops at the first."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, islice
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from scellis.entities.schema.struct import Fault, FieldPath

_CANDIDATES, _COMPARED = 1024, 80  # words, and characters of each
_MOST_SEARCHES = 256
_searches: ContextVar[Iterator[int] | None] = ContextVar("searches", default=None)
_WORDS = {
    "str": "text",
    "int": "an integer",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}


def field_faults(value: Any, expected: Any, path: FieldPath = ()) -> Iterator[Fault]:
    try:
        msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        inner = list(_inner_faults(value, _members(expected), path))
        yield from inner or [_own_fault(value, expected, path, str(error))]


@contextmanager
def few_hints() -> Iterator[None]:
    """Only the block's first misspelt words are looked for: each search may take a millisecond."""
    token = _searches.set(count())
    try:
        yield
    finally:
        _searches.reset(token)


def nearest(word: str, known: Iterable[str]) -> str | None:
    """A hint that names the known word which was probably meant.

    The work has a bound, since a record may ask for each of its words.
    """
    if (searches := _searches.get()) and next(searches) >= _MOST_SEARCHES:
        return None
    starts = {each[:_COMPARED]: each for each in islice(known, _CANDIDATES)}
    close = difflib.get_close_matches(word[:_COMPARED], starts, n=1)
    return f"did you mean `{starts[close[0]]}`?" if close else None


def _members(expected: Any) -> list[Any]:
    """The alternatives of a type, without their constraints."""
    if get_origin(expected) is Annotated:
        return _members(get_args(expected)[0])
    if get_origin(expected) in (Union, UnionType):
        return [member for each in get_args(expected) for member in _members(each)]
    return [expected]


def _inner_faults(value: Any, members: list[Any], path: FieldPath) -> Iterator[Fault]:
    for member in members:
        origin, arguments = get_origin(member), get_args(member)
        if isinstance(value, list) and origin in (tuple, list):
            for index, item in enumerate(value):
                yield from field_faults(item, arguments[0], (*path, index))
        elif isinstance(value, dict) and origin is dict:
            for key, item in value.items():
                yield from field_faults(key, arguments[0], (*path, key))
                yield from field_faults(item, arguments[1], (*path, key))
        elif isinstance(value, dict) and isinstance(member, type) and issubclass(member, Struct):
            yield from _struct_faults(value, member, path)


def _struct_faults(value: dict[str, Any], schema: type[Struct], path: FieldPath) -> Iterator[Fault]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(schema)}
    for name, field in fields.items():
        if name in value:
            yield from field_faults(value[name], field.type, (*path, name))
        elif field.required:
            yield Fault((*path, name), "this field is missing", "add it")
    if schema.__struct_config__.forbid_unknown_fields:
        for name in value:
            if name not in fields:
                hint = nearest(name, fields) or f"the fields here are {', '.join(fields)}"
                yield Fault((*path, name), "unknown field", hint)


def _own_fault(value: Any, expected: Any, path: FieldPath, complaint: str) -> Fault:
    members = _members(expected)
    choices = [each for one in members if get_origin(one) is Literal for each in get_args(one)]
    shown = "nothing" if value is None else f"{value!r:.60}"
    if choices:
        message = f"must be one of {', '.join(map(str, choices))}, not {shown}"
        return Fault(path, message, nearest(str(value), map(str, choices)))
    if not (match := re.match(r"Expected `(.+?)`(.*?)(, got .*)?$", complaint)):
        return Fault(path, complaint)
    kinds = [_WORDS.get(kind, kind) for kind in match[1].split(" | ") if kind != "null"]
    hint = "put it in quotes" if kinds == ["text"] and isinstance(value, int | float) else None
    return Fault(path, f"must be {' or '.join(kinds)}{match[2]}, not {shown}", hint)
