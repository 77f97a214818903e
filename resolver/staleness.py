"""The ways in which a written lock can be out of date."""

from collections.abc import Iterator, Mapping, Sequence

from scellis.entities.errors import Place, Problem
from scellis.entities.trust import RANK
from scellis.resolver.closure import Node
from scellis.resolver.lockfile import LOCK_FILE, Entry, Lock

_SHOWN = 10


def presence_problems(sides: Sequence[Lock]) -> Iterator[Problem]:
    if len(sides) != 1:
        yield _stale("the lock has conflict markers" if sides else "the lock is missing")


def stale_problems(written: Lock, resolved: Lock) -> Iterator[Problem]:
    if written != resolved:
        differing = [
            pin for pin in {**resolved, **written} if written.get(pin) != resolved.get(pin)
        ]
        causes = [_cause(pin, written.get(pin), resolved.get(pin)) for pin in differing[:_SHOWN]]
        more = [f"and {len(differing) - _SHOWN:,} more"] if differing[_SHOWN:] else []
        yield _stale(f"the lock is out of date: {'; '.join(causes + more)}")


def understatement_problems(written: Lock, nodes: Mapping[str, Node]) -> Iterator[Problem]:
    """Entries that make unchanged content look safer than it is, to whoever reads the lock."""
    for pin, node in nodes.items():
        entry = written.get(pin)
        if entry is None or entry.digest != node.entity.digest:
            continue
        if hidden := set(node.effects) - set(entry.effects):
            yield _stale(f"the lock leaves out the effect {', '.join(sorted(hidden))} of {pin}")
        if node.min_trust and RANK[entry.min_trust or "official"] > RANK[node.min_trust]:
            yield _stale(f"the lock overstates the `min_trust` of {pin}, which is {node.min_trust}")


def _cause(pin: str, written: Entry | None, resolved: Entry | None) -> str:
    if written is None or resolved is None:
        return f"{pin!s:.200} is {'not in it' if written is None else 'no longer used'}"
    fields = Entry.__struct_fields__
    field = next(each for each in fields if getattr(written, each) != getattr(resolved, each))
    return f"{pin} has changed" if field == "digest" else f"the `{field}` of {pin} differs"


def _stale(message: str) -> Problem:
    return Place(LOCK_FILE).problem("stale-lock", message, "run `scellis lock`")
