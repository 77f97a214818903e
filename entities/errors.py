"""Refusals as data. The CLI, the Python API and the server each format the same problems."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

from msgspec import Struct, to_builtins

from scellis.entities.terminal import printable

Code = Literal[
    "record",
    "dynamic-call",
    "cycle",
    "unresolved",
    "effects",
    "policy",
    "stale-lock",
    "integrity",
    "offline",
    "consent",
    "conformance",
    "gate",
    "conflict",
    "forbidden",
    "input",
    "limit",
    "failed",
]
_SYSTEM_HINTS: dict[int | None, str] = {
    errno.EACCES: "check the permissions of it and its folder, or work in a folder of your own",
    errno.EROFS: "work in a folder that can be written",
    errno.ENOSPC: "free some space, and try again",
    errno.EISDIR: "a folder has that name: move it, or name a file",
}


class Place(Struct, frozen=True, array_like=True):
    """A position in a user's file, counted from 1."""

    file: str | None = None
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)

    def problem(self, code: Code, message: str, hint: str | None = None) -> "Problem":
        return Problem(code, message, self.file, self.line, self.column, hint)


class Problem(Struct, frozen=True, omit_defaults=True):
    """One cause of a refusal: what is wrong, where, and the next step."""

    code: Code
    message: str
    file: str | None = None
    line: int | None = None
    column: int | None = None
    hint: str | None = None

    def __str__(self) -> str:
        place = f"{Place(self.file, self.line, self.column)}: " if self.file else ""
        hint = f"\n  hint: {self.hint}" if self.hint else ""
        return printable(f"error[{self.code}]: {place}{self.message}{hint}")


class ScellisError(Exception):
    """A refusal, with every problem that was found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    @classmethod
    def of(cls, code: Code, message: str, hint: str | None = None, at: Place | None = None) -> Self:
        return cls((at or Place()).problem(code, message, hint))

    @classmethod
    def of_system(cls, error: OSError) -> Self:
        place = Place(error.filename and str(error.filename))
        return cls.of("failed", error.strerror or str(error), _SYSTEM_HINTS.get(error.errno), place)

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The problems as `--json` prints them."""
        return [to_builtins(problem) for problem in self.problems]

    @property
    def code(self) -> Code:
        return self.problems[0].code

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refuse_if_any(problems: Iterable[Problem]) -> None:
    if found := dict.fromkeys(problems):
        raise ScellisError(*found)


@contextmanager
def collecting(problems: list[Problem]) -> Iterator[None]:
    """Add a refusal's problems to the list and carry on, so that all are reported at once."""
    try:
        yield
    except ScellisError as error:
        problems.extend(error.problems)
