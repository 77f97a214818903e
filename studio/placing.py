"""Where a problem belongs in a draft: at a field of its record, or at a line of its code."""

import re
from collections.abc import Container
from posixpath import basename

from msgspec.structs import asdict, replace

from scellis.entities.errors import Problem
from scellis.entities.schema.struct import FieldPath
from scellis.entities.yaml.values import parse_yaml

_FIELD = re.compile(r"`([^`]+)`: ")  # as `Written.problem` starts a message
_STEP = re.compile(r"\[([0-9]{1,9})\]|([^.\[]+)")


class Placed(Problem, frozen=True):
    """With a `field`, it is in the record. Else `file` is a draft's file, or a workspace's path."""

    field: FieldPath | None = None


class Placer:
    def __init__(self, file: str, text: str, record: FieldPath) -> None:
        self._file, self._fields = file, dict[int, FieldPath]()
        for path, line in parse_yaml(text, file).lines.items():
            if path[: len(record)] == record:
                self._fields.setdefault(line, path[len(record) :])

    def place(self, problem: Problem, code: Container[str]) -> Placed:
        placed = Placed(**asdict(problem))
        if problem.file in code:
            return replace(placed, file=basename(problem.file or ""))
        if problem.file and (problem.file != self._file or problem.line not in self._fields):
            return placed
        field = self._fields.get(problem.line or 0, ())
        if named := _FIELD.match(problem.message):
            field = tuple(int(index) if index else key for index, key in _STEP.findall(named[1]))
        return replace(placed, file=None, line=None, column=None, field=field)
