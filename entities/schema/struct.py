"""The base of every struct that users write, and the way its faults are reported."""

from typing import NamedTuple

from msgspec import Struct

FieldPath = tuple[str | int, ...]


class Schema(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are left out when encoding, so a new optional field changes no digest."""


class Fault(NamedTuple):
    """A wrong field. Whoever knows the file turns the path into a line."""

    path: FieldPath
    message: str
    hint: str | None = None


def path_text(path: FieldPath) -> str:
    """A long key is cut, since each fault below it would repeat it."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step:.200}" for step in path)[1:]
