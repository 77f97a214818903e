"""Names of owners, entities and Packs.

An entity's id is `user/<owner>/<name>` or `core/<name>`. A reference is an id, or a bare name
for core, with or without `@<version>`. A pin is the text `id@version`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scellis.entities.errors import Code, Place, ScellisError
from scellis.entities.schema.struct import Fault, FieldPath

CORE = "core"
MAX_VERSION = 2**31 - 1

_PART = re.compile(r"[a-z0-9_-]{1,64}")
_VERSION = re.compile(r"[1-9][0-9]{0,9}")
_DEVICE_NAMES = {"con", "prn", "aux", "nul"} | {
    f"{port}{number}" for port in ("com", "lpt") for number in range(10)
}
_RESERVED = {CORE, "scellis"} | _DEVICE_NAMES


class Ref(NamedTuple):
    id: str
    version: int | None = None

    def __str__(self) -> str:
        return self.id if self.version is None else f"{self.id}@{self.version}"


def parse_ref(text: str, code: Code = "input", at: Place | None = None) -> Ref:
    name, marked, version = text.partition("@")
    parts = name.split("/") if "/" in name else [CORE, name]
    if (parts[0], len(parts)) not in {("user", 3), (CORE, 2)}:
        fault: str | None = "the form is user/<owner>/<name> or core/<name>"
    elif marked and not (_VERSION.fullmatch(version) and int(version) <= MAX_VERSION):
        fault = f"a version is an integer from 1 to {MAX_VERSION}"
    else:
        fault = next(filter(None, map(name_fault, parts[1:])), None)
    if fault:
        hint = "write it like user/ada/mish, user/ada/mish@2 or softmax"
        if parts[0] != "user" and not pack_name_fault(name):
            listing = f"`scellis search {parts[0]}` finds them"
            hint = f"write user/{name}; if that is a Pack, name one of its entities: {listing}"
        raise ScellisError.of(code, f"{text!r} is not a reference: {fault}", hint, at)
    return Ref("/".join(parts), int(version) if marked else None)


def ref_faults(text: str, path: FieldPath) -> Iterator[Fault]:
    """The fault of a field that should hold a reference, if it has one."""
    try:
        parse_ref(text)
    except ScellisError as error:
        yield Fault(path, error.problems[0].message, error.problems[0].hint)


def name_fault(part: str) -> str | None:
    """Why `part` can't name an owner, an entity or a Pack; None if it can."""
    if not _PART.fullmatch(part):
        return f"{part!r} must be 1 to 64 lower-case ASCII letters, digits, `_` and `-`"
    return f"{part!r} is reserved" if part in _RESERVED else None


def pack_name_fault(name: str) -> str | None:
    """Why `name` can't name a user's Pack; None if it can."""
    owner, slash, rest = name.partition("/")
    return (name_fault(owner) or name_fault(rest)) if slash else "the form is <owner>/<name>"


def split_pin(pin: str) -> tuple[str, int]:
    """The id and version of a pin that is known to be well formed."""
    name, _, version = pin.rpartition("@")
    return name, int(version)


def owner_of(entity: str) -> str:
    """The owner in an id or pin, as it is spelled there; `core` for a builtin."""
    return entity.split("/", 2)[1] if entity.startswith("user/") else CORE


def fold_owner(owner: str) -> str:
    """The one spelling under which owners are compared: `-` and `_` are the same."""
    return owner.replace("_", "-")


def stem_of(entity_id: str) -> str:
    """The last part of an id, after which the entity's files are named."""
    return entity_id.rpartition("/")[2]
