"""What the relay's pages show: releases by subscribers, their figures, and failures in groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from scellis.registry.client.checks import failures_of, holds_back
from scellis.registry.protocol.relay import NOTIFIED, Failure, Job, Subject
from scellis.registry.relay.relay import Relay

ROWS, COLUMNS, GROUPS, CHECKS = 20, 12, 20, 50


class Row(NamedTuple):
    subject: Subject
    dispatched: float
    held: bool
    jobs: Mapping[str, Job]  # by subscriber


class Figures(NamedTuple):
    """Of one subscriber, over the rows of one page. Times are medians, in seconds."""

    name: str
    level: int
    jobs: int
    ended: int  # completed or timed out
    passed: int
    queue: float | None
    run: float | None


class Group(NamedTuple):
    """Failures of one cause that one command reproduces."""

    failure: Failure  # the newest
    command: str
    jobs: list[Job]


class Board(NamedTuple):
    rows: list[Row]
    columns: list[Figures]
    others: list[str]  # the subscribers that got no column
    groups: list[Group]
    before: int | None  # the next page's cursor


class Checks(NamedTuple):
    jobs: list[Job]  # those that hold it back first
    holders: list[str]
    groups: list[Group]
    more: int


def board_of(relay: Relay, owner: str | None, subscriber: str | None, before: int | None) -> Board:
    rounds = relay.rounds(owner=owner, before=before, limit=ROWS + 1)
    levels = relay.levels()
    rows = [
        Row(
            each.subject,
            min(job.vouched.dispatched for job in each.jobs),
            any(holds_back(job) for job in each.jobs),
            {job.vouched.subscriber: job for job in each.jobs},
        )
        for each in rounds[:ROWS]
    ]
    counts = Counter(name for row in rows for name in row.jobs)
    ranked = sorted(counts, key=lambda name: (-levels.get(name, 0), -counts[name], name))
    shown = [name for name in ranked if subscriber in (None, name)][:COLUMNS]
    jobs = {name: [row.jobs[name] for row in rows if name in row.jobs] for name in shown}
    return Board(
        rows,
        [_figures(name, levels.get(name, NOTIFIED), jobs[name]) for name in shown],
        [name for name in ranked if name not in jobs][:CHECKS],
        _grouped(row.jobs[name] for row in rows for name in shown if name in row.jobs),
        rounds[ROWS - 1].number if len(rounds) > ROWS else None,
    )


def checks_of(relay: Relay, pack: str) -> Checks | None:
    """A release's checks at L3 and L4, for `release_checks.html`."""
    if not (jobs := relay.checks(pack)):
        return None
    jobs = sorted(jobs, key=lambda job: (job.passed, -job.vouched.level, job.vouched.subscriber))
    shown = jobs[:CHECKS]
    holders = [job.vouched.subscriber for job in shown if holds_back(job)]
    return Checks(shown, holders, _grouped(shown), len(jobs) - len(shown))


def _figures(name: str, level: int, jobs: Sequence[Job]) -> Figures:
    times = [job.vouched for job in jobs]
    queued = [each.started - each.dispatched for each in times if each.started]
    ran = [each.completed - each.started for each in times if each.completed and each.started]
    return Figures(
        name,
        level,
        len(jobs),
        sum(each.state in ("completed", "timed_out") for each in times),
        sum(job.passed for job in jobs),
        median(queued) if queued else None,
        median(ran) if ran else None,
    )


def _grouped(jobs: Iterable[Job]) -> list[Group]:
    """The most frequent first."""
    first: dict[tuple[str, str], Failure] = {}
    seen: defaultdict[tuple[str, str], dict[str, Job]] = defaultdict(dict)
    for job in jobs:
        for failure, command in failures_of(job):
            first.setdefault(key := (failure.check, command), failure)
            seen[key][job.id] = job
    frequent = sorted(seen, key=lambda key: -len(seen[key]))[:GROUPS]
    return [Group(first[key], key[1], [*seen[key].values()]) for key in frequent]
