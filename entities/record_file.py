"""A YAML file of records."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from scellis.entities.digests import canonical
from scellis.entities.draft import Written
from scellis.entities.errors import Place, Problem
from scellis.entities.schema.struct import FieldPath
from scellis.entities.text import Span

if TYPE_CHECKING:
    from scellis.entities.yaml.values import YamlFile


class RecordFile:
    """The text is parsed only if its records or lines are asked for."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    def written(self, index: int) -> Written:
        record = _OneRecord(self, index)
        return Written(self.name, record.line, record.span)

    def records(self) -> tuple[list[bytes | None], list[Problem]]:
        """Each record as canonical JSON, or None where it is refused; and the reasons."""
        from scellis.entities.checks.records import parse_record

        if all(document is None for document in self._yaml.documents):
            hint = "restore it or delete it; `[]` says that it holds none on purpose"
            return [None], [Place(self.name, 1).problem("record", "it holds no record", hint)]
        records: list[bytes | None] = []
        problems: list[Problem] = []
        for index, (_, value) in enumerate(self.values):
            record, faults = parse_record(value)
            records.append(None if record is None else canonical(record))
            problems += map(self.written(index).problem, faults)
        del self.values, self._yaml  # Many times the text's size, and seldom needed again.
        return records, problems

    def line(self, index: int, field: FieldPath) -> int:
        return self._yaml.line((*self.values[index][0], *field))

    def span(self, index: int, field: FieldPath) -> Span | None:
        return self._yaml.spans.get((*self.values[index][0], *field))

    @cached_property
    def _yaml(self) -> "YamlFile":
        from scellis.entities.yaml.values import parse_yaml

        return parse_yaml(self.text, self.name)

    @cached_property
    def values(self) -> list[tuple[FieldPath, Any]]:
        """Each record as it is written, with its path in the file."""
        values: list[tuple[FieldPath, Any]] = []
        for number, document in enumerate(self._yaml.documents):
            if isinstance(document, list):
                values += [((number, index), each) for index, each in enumerate(document)]
            elif document is not None:
                values.append(((number,), document))
        return values


class _OneRecord(Struct, gc=False):
    """Every draft keeps one, and it is a third the size of two partials."""

    file: RecordFile
    index: int

    def line(self, field: FieldPath) -> int:
        return self.file.line(self.index, field)

    def span(self, field: FieldPath) -> Span | None:
        return self.file.span(self.index, field)
