"""From samples to medians, spreads and ratios, and from those to Markdown."""

import statistics
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

SCELLIS, TYPER = "scellis", "bare typer"
SCENARIOS = {
    "cold_lock": "lock, cold",
    "warm_lock": "lock, warm",
    "noop_lock": "lock --check",
    "cold_sync": "sync, cold",
    "first_run": "run, first",
    "warm_run": "run, again",
    "own_first_lock": "own entities: first lock",
    "own_edit_lock": "own entities: lock after one edit",
    "publish": "own entities: publish",
}


class Sample(NamedTuple):
    size: int
    rtt_ms: int
    tool: str
    scenario: str
    seconds: float


class Spread(Struct):
    median: float
    low: float
    high: float


class Target(Struct, frozen=True):
    """At least `factor` times as fast as a peer; but at most `factor` times bare typer's time."""

    factor: float
    against: str | None = None  # by default the fastest peer

    def __str__(self) -> str:
        if self.against == TYPER:
            return f"within {self.factor:g}x {TYPER}"
        return f"{self.factor:g}x {self.against or 'the fastest'}"


class Row(Struct):
    size: int
    rtt_ms: int
    scenario: str
    seconds: dict[str, Spread]  # by tool
    target: Target | None = None
    against: str | None = None
    ratio: Spread | None = None  # as the target counts it; the ends pair the extremes
    met: bool | None = None


class Report(Struct):
    setup: dict[str, str]
    rows: list[Row]
    notes: list[str]


def summarise(samples: Iterable[Sample], targets: Mapping[str, Target]) -> list[Row]:
    groups: dict[tuple[int, int, str], dict[str, list[float]]] = {}
    for size, rtt_ms, tool, scenario, seconds in samples:
        groups.setdefault((size, rtt_ms, scenario), {}).setdefault(tool, []).append(seconds)
    rows = [
        Row(*key, {tool: Spread(statistics.median(t), min(t), max(t)) for tool, t in times.items()})
        for key, times in groups.items()
    ]
    for row in rows:
        if target := targets.get(row.scenario):
            _judge(row, target)
    return rows


def _judge(row: Row, target: Target) -> None:
    row.target, seconds = target, row.seconds
    peers = seconds.keys() - {SCELLIS, TYPER}
    against = target.against or min(peers, key=lambda tool: seconds[tool].median, default="")
    if against in seconds:
        ours, theirs = seconds[SCELLIS], seconds[against]
        over, under = (ours, theirs) if against == TYPER else (theirs, ours)
        ratio = over.median / under.median
        row.against, row.ratio = (
            against,
            Spread(ratio, over.low / under.high, over.high / under.low),
        )
        row.met = ratio <= target.factor if against == TYPER else ratio >= target.factor


def markdown(report: Report) -> str:
    judged = [row for row in report.rows if row.target]
    alone = [row for row in report.rows if not row.target]
    parts = [
        "\n".join(f"- {name}: {value}" for name, value in report.setup.items()),
        "Whole-process seconds: median (lowest to highest).",
        *(_table(rows) for rows in (judged, alone) if rows),
        "\n".join(f"- {note}" for note in report.notes),
    ]
    return "\n\n".join(filter(None, parts))


def _table(rows: list[Row]) -> str:
    tools = list(dict.fromkeys(tool for row in rows for tool in row.seconds))
    head = ["Work", "Entities", "Round trip", *tools]
    head += ["Target", "Ratio", "Met"] if rows[0].target else []
    lines = [head, ["---"] * len(head)]
    for row in rows:
        cells = [SCENARIOS[row.scenario], f"{row.size:,}", f"{row.rtt_ms} ms"]
        lines.append(cells + [_cell(row.seconds.get(tool), 3) for tool in tools] + _verdict(row))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _verdict(row: Row) -> list[str]:
    if not row.target:
        return []
    if not row.ratio:
        return [str(row.target), "", "not judged"]
    return [str(row.target), f"{_cell(row.ratio, 2)}, {row.against}", "yes" if row.met else "no"]


def _cell(spread: Spread | None, digits: int) -> str:
    if spread is None:
        return ""
    ends = f" ({spread.low:.{digits}f} to {spread.high:.{digits}f})"
    return f"{spread.median:.{digits}f}{ends * (spread.low < spread.high)}"
