"""A sealed entity: the canonical document that its digest names.

The document is the RFC 8785 JSON of `{scheme, record, files, uses}`. `record` is the typed record
without its defaults, `files` maps each file's name to its digest, and `uses` maps each reference
as written to `[pin, digest]`. So a digest covers all that the entity can reach.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from scellis.entities.calls.sized import at_bound
from scellis.entities.derived.reducers import reduction_of, text_of
from scellis.entities.digests import canonical, digest_of, may_hide_floats, restore_floats
from scellis.entities.errors import ScellisError
from scellis.entities.names import stem_of
from scellis.entities.roles.table import schema_of
from scellis.entities.schema.records import Block, Kernel, Op, Record, Reducer, has_body
from scellis.entities.trust import Effect

SCHEME = 1
SOURCE_SUFFIXES: dict[type[Record], str] = {Op: ".ref", Kernel: ".wgsl"}

ReadBlob = Callable[[str], bytes]
"""Returns the bytes of a digest after checking them against it, or refuses."""


class Use(NamedTuple):
    pin: str
    digest: str


class Entity(Struct, frozen=True, gc=False):
    pin: str
    digest: str
    document: bytes
    record: Record
    files: dict[str, str]
    uses: dict[str, Use]

    @property
    def effects(self) -> tuple[Effect, ...]:
        """The effects that the record declares."""
        return self.record.effects if isinstance(self.record, Block) else ()

    @property
    def backward(self) -> str | None:
        """The pin of an op's gradient block, which travels with it but is no call edge."""
        return self.record.gradients.block if isinstance(self.record, Op) else None

    @property
    def needs(self) -> list[str]:
        """The pins that must be present wherever this entity is."""
        pins = [use.pin for use in self.uses.values()]
        return [*pins, backward] if (backward := self.backward) else pins

    @property
    def as_op(self) -> Op:
        """An op as references and kernels see it, or the reduction that a reducer stands for."""
        record = as_called(self.record)
        assert isinstance(record, Op)
        return at_bound(record)

    @property
    def meaning(self) -> object:
        """What must be the same for one kernel or gradient rule to serve two versions of an op."""
        record = self.record
        assert isinstance(record, Op)
        signature = record.inputs, record.outputs, record.attrs, record.let, record.where
        return record.name, signature, self.files[source_name(record) or ""]

    def source(self, read: ReadBlob) -> str:
        """The text of the reference, kernel or body; empty for a composite."""
        if isinstance(self.record, Reducer):
            return text_of(self.record)
        name = source_name(self.record)
        return read(self.files[name]).decode() if name else ""


def as_called(record: Record) -> Record:
    """The record as its callers see it: to them a reducer is a reduction op."""
    return reduction_of(record) if isinstance(record, Reducer) else record


def is_scripted(record: Record) -> bool:
    """Whether this is an op whose reference is JavaScript."""
    return isinstance(record, Op) and record.reference == "javascript"


def source_name(record: Record) -> str | None:
    """The name of the file that holds the entity's code; a composite or reducer has none."""
    if has_body(record):
        return stem_of(record.name) + ".js"
    suffix = ".ref.js" if is_scripted(record) else SOURCE_SUFFIXES.get(type(record))
    return suffix and stem_of(record.name) + suffix


def seal(record: Record, files: Mapping[str, str], uses: Mapping[str, Use]) -> Entity:
    """`record` is as `decode_record` gives it, so the entity can share it with its draft."""
    files, uses = dict(sorted(files.items())), dict(sorted(uses.items()))
    document = canonical({"scheme": SCHEME, "record": record, "files": files, "uses": uses})
    return Entity(record.pin, digest_of(document), document, record, files, uses)


class _Document(Struct, forbid_unknown_fields=True, gc=False):
    scheme: int
    record: Raw
    files: dict[str, str]
    uses: dict[str, Use]


class _Taxonomy(Struct, gc=False):
    taxonomy: str


_decoder = cache(msgspec.json.Decoder)


def open_entity(document: bytes, digest: str) -> Entity:
    """Parse a document that the caller has already checked against `digest`."""
    try:
        parts = _decoder(_Document).decode(document)
        if parts.scheme != SCHEME:
            raise ValueError(f"its digest scheme is {parts.scheme}")
        record = decode_record(parts.record)
    except (ValueError, RecursionError) as error:
        message = f"{digest} is not an entity that this Scellis can read: {error}"
        raise ScellisError.of("record", message, "a newer Scellis may have written it") from None
    return Entity(record.pin, digest, document, record, parts.files, parts.uses)


def decode_record(data: Raw | bytes) -> Record:
    taxonomy = _decoder(_Taxonomy).decode(data).taxonomy
    if not (schema := schema_of(taxonomy)):
        raise ValueError(f"its taxonomy is {taxonomy!r}")
    if may_hide_floats(bytes(data)):
        data = msgspec.json.encode(restore_floats(msgspec.json.decode(data)))
    record: Record = _decoder(schema).decode(data)
    return record
