"""Printing: one JSON document for programs, or lines for people. `screen` keeps both harmless."""

import sys
from collections.abc import Iterable, Sequence, Sized

import msgspec

from scellis.entities.errors import Problem


def report(as_json: bool, document: object, lines: Iterable[str]) -> None:
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
    else:
        sys.stdout.write("".join([f"{line}\n" for line in lines]))
    sys.stdout.flush()


def note(text: str) -> None:
    sys.stderr.write(f"note: {text}\n")


def print_problems(problems: Sequence[Problem], as_json: bool) -> None:
    if as_json:
        import json  # Unlike msgspec, it can write the surrogates of a name that isn't UTF-8.

        print(json.dumps({"errors": msgspec.to_builtins(problems)}))
    else:
        sys.stderr.write("".join(f"{problem}\n" for problem in problems))


def ask(question: str) -> str | None:
    """The line that the user types, or None where nobody is at a terminal."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    sys.stderr.write(f"{question} ")
    sys.stderr.flush()
    return sys.stdin.readline()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def entities(some: Sized) -> str:
    return "1 entity" if len(some) == 1 else f"{len(some):,} entities"
