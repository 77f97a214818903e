"""From samples to medians, spreads and ratios, and from those to Markdown."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

SCELLIS = "scellis"
SCENARIOS = {
    "cold_lock": "lock, cold",
    "warm_lock": "lock, warm",
    "noop_lock": "lock, no-op check",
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


class Row(Struct):
    size: int
    rtt_ms: int
    scenario: str
    seconds: dict[str, Spread]  # by tool
    fastest_peer: str | None = None
    speedup: Spread | None = None  # that peer's time over ours; the ends pair the extremes


class Report(Struct):
    setup: dict[str, str]
    rows: list[Row]
    notes: list[str]


def summarise(samples: Iterable[Sample]) -> list[Row]:
    groups: dict[tuple[int, int, str], dict[str, list[float]]] = {}
    for size, rtt_ms, tool, scenario, seconds in samples:
        groups.setdefault((size, rtt_ms, scenario), {}).setdefault(tool, []).append(seconds)
    return [_row(*key, times) for key, times in groups.items()]


def _row(size: int, rtt_ms: int, scenario: str, times: dict[str, list[float]]) -> Row:
    seconds = {tool: Spread(statistics.median(t), min(t), max(t)) for tool, t in times.items()}
    fastest = min(seconds.keys() - {SCELLIS}, key=lambda tool: seconds[tool].median, default=None)
    if fastest is None:
        return Row(size, rtt_ms, scenario, seconds)
    peer, ours = seconds[fastest], seconds[SCELLIS]
    speedup = Spread(peer.median / ours.median, peer.low / ours.high, peer.high / ours.low)
    return Row(size, rtt_ms, scenario, seconds, fastest, speedup)


def markdown(report: Report) -> str:
    compared = [row for row in report.rows if row.speedup]
    alone = [row for row in report.rows if not row.speedup]
    parts = [
        "\n".join(f"- {name}: {value}" for name, value in report.setup.items()),
        "Whole-process seconds: median (lowest to highest).",
        *(_table(rows) for rows in (compared, alone) if rows),
        *report.notes,
    ]
    return "\n\n".join(parts)


def _table(rows: list[Row]) -> str:
    tools = list(dict.fromkeys(tool for row in rows for tool in row.seconds))
    ratio = ["fastest peer / scellis"] if rows[0].speedup else []
    head = ["Work", "Entities", "Round trip", *tools, *ratio]
    lines = [head, ["---"] * len(head)]
    for row in sorted(rows, key=lambda row: list(SCENARIOS).index(row.scenario)):
        cells = [SCENARIOS[row.scenario], f"{row.size:,}", f"{row.rtt_ms} ms"]
        cells += [_cell(row.seconds.get(tool), 3) for tool in tools]
        lines.append(cells + [f"{_cell(row.speedup, 2)}, {row.fastest_peer}" for _ in ratio])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(spread: Spread | None, digits: int) -> str:
    if spread is None:
        return "none"
    return f"{spread.median:.{digits}f} ({spread.low:.{digits}f} to {spread.high:.{digits}f})"
