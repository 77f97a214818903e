"""Taxonomies whose records play a role, such as a loss, a model or a viewer.

Nearly all are blocks, with a body or a `graph`, so they lock, run and ask consent like others.
A role adds a checked signature, and perhaps fields. Its module has a table `ROLES`, and is imported
only once such a record is met.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from scellis.entities.schema.records import PLAIN_TAXONOMIES, Block, Record
from scellis.entities.schema.struct import Fault, FieldPath

if TYPE_CHECKING:
    from scellis.entities.blobs import Blob

_TRAINING = ("loss", "metric", "optimizer", "scheduler", "adapter", "aggregation", "recipe")
_MODULES = {
    **{f"webir.train.{name}": "training" for name in _TRAINING},
    "webir.data.model": "models",
    "webir.data.dataset": "models",
    "webir.data.codec": "interfaces",
    "webir.data.connector": "interfaces",
    "webir.view.viewer": "interfaces",
}
TAXONOMIES = (*PLAIN_TAXONOMIES, *_MODULES)

Named = Iterable[tuple[FieldPath, str]]  # each name, with the field that holds it


def _nothing(*_: object) -> tuple[()]:
    return ()


class Skeleton(NamedTuple):
    """What `scellis new` writes. `fields` may use the entity's `$stem`, `$name` and `$short`."""

    summary: str
    fields: str
    source: str = ""
    more: Callable[[str], Mapping[str, bytes]] = lambda _: {}  # further files, given the id


class Role(NamedTuple):
    skeleton: Skeleton
    faults: Callable[[Any], Iterable[Fault]]  # asked only of a record that is otherwise sound
    schema: type[Record] = Block
    files: Callable[[Any], Named] = _nothing  # sealed and packed like those under `files`
    references: Callable[[Any], Named] = _nothing  # pinned like calls
    # Given the record, and the pinned record of each reference as written.
    link_faults: Callable[[Any, Mapping[str, Record]], Iterable[Fault]] = _nothing
    # Given the record, and what opens each of its files by name.
    file_faults: Callable[[Any, Callable[[str], "Blob"]], Iterable[Fault]] = _nothing


def short_name(name: str) -> str:
    """An id with room for a suffix of 8 characters, for an entity that a skeleton brings along."""
    return name[: name.rindex("/") + 57]


@cache
def _role(taxonomy: str) -> Role:
    role: Role = import_module(f"scellis.entities.roles.{_MODULES[taxonomy]}").ROLES[taxonomy]
    return role


def role_of(taxonomy: str) -> Role | None:
    return _role(taxonomy) if taxonomy in _MODULES else None


def schema_of(taxonomy: str) -> type[Record] | None:
    return _role(taxonomy).schema if taxonomy in _MODULES else PLAIN_TAXONOMIES.get(taxonomy)


def data_files(record: Record) -> list[tuple[FieldPath, str]]:
    """Every file of an entity but its code."""
    files: list[tuple[FieldPath, str]] = [(("files", i), x) for i, x in enumerate(record.files)]
    if role := role_of(record.taxonomy):
        files += role.files(record)
    return files
