"""The four gates that a Pack passes to be published: lockfile, receipts, metadata and licence.

They do no I/O of their own and run no authored code. The publisher and the registry call the same
function, and nothing in the Pack is taken on trust.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import structs
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from scellis.entities.errors import Problem
from scellis.entities.schema.fields import few_hints
from scellis.packs.gates_lockfile import Find, check_lockfile, seal_problems
from scellis.packs.gates_metadata import content_problems, field_problems
from scellis.packs.meta import PackMeta
from scellis.packs.pack import Pack
from scellis.proofs.obligations import obligations, unmet
from scellis.resolver.closure import Closure

Gate = Literal["lockfile", "receipts", "metadata", "licence"]

LICENCE_CHARACTERS = 256


@few_hints()
def gate_problems(pack: Pack, find: Find) -> list[Problem]:
    """Every failure of every gate. `find` gives a published entity by its pin."""
    unlocked, sound = check_lockfile(pack, find)
    return [
        *_failures("lockfile", unlocked),
        *_failures("receipts", _receipt_problems(pack, sound)),
        *content_failures(pack),
        *meta_problems(pack.manifest),
    ]


def content_failures(pack: Pack) -> list[Problem]:
    """The part of the metadata gate that guards the Pack's entities and files."""
    return _failures("metadata", content_problems(pack))


def file_problems(pack: Pack) -> list[Problem]:
    """What must hold of a Pack that is used straight from a file, and so meets no registry."""
    return [*_failures("lockfile", seal_problems(pack)), *content_failures(pack)]


def meta_problems(meta: PackMeta) -> list[Problem]:
    """The part of the metadata and licence gates that needs only the `[pack]` table."""
    return [
        *_failures("metadata", field_problems(meta)),
        *_failures("licence", _licence_problems(meta.license)),
    ]


def gate_failure(gate: Gate, problem: Problem) -> Problem:
    return structs.replace(problem, code="gate", message=f"{gate} gate: {problem.message}")


def _failures(gate: Gate, problems: Iterable[Problem]) -> list[Problem]:
    return [gate_failure(gate, problem) for problem in dict.fromkeys(problems)]


def _receipt_problems(pack: Pack, sound: Closure) -> Iterator[Problem]:
    """What an entity must prove is only known once it passes the lockfile gate."""
    due = obligations(sound, [pin for pin in pack.entities if pin in sound.nodes])
    for each in unmet(due, pack.receipts):
        message = f"no passing receipt binds the present digests of {each}"
        yield Problem("gate", message, hint=f"run `scellis prove {each.op}`, then pack again")


def _licence_problems(expression: str) -> Iterator[Problem]:
    if fault := _licence_fault(expression):
        hint = 'set it under [pack] in scellis.toml, like license = "MIT OR Apache-2.0"'
        yield Problem("gate", f"the `license` field {fault}", hint=hint)


def _licence_fault(expression: str) -> str | None:
    if not expression.strip():
        return "is missing"
    if len(expression) > LICENCE_CHARACTERS or not expression.isprintable():
        return f"must be one line of at most {LICENCE_CHARACTERS} characters"
    try:
        canonicalize_license_expression(expression)
    except InvalidLicenseExpression as error:
        return f"is not a valid SPDX expression: {error}"
    return None
