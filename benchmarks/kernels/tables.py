"""The times as Markdown: a table for each mode."""

from collections.abc import Iterator

from benchmarks.kernels.contest import Times
from benchmarks.kernels.rows import ROWS, Row
from benchmarks.kernels.side import HOST, RESIDENT
from benchmarks.report import SCELLIS, Spread

_CAPTIONS = {
    HOST: "Host to host: NumPy arrays in, a NumPy array out.",
    RESIDENT: "Resident: inputs and the output stay on the device, and the call waits for it.",
}


def tables(results: dict[str, Times]) -> Iterator[str]:
    for mode, caption in _CAPTIONS.items():
        if rows := {row: times[mode] for row, times in results.items() if mode in times}:
            yield f"{caption} Milliseconds: median (lowest to highest turn)."
            yield _table(rows)


def _table(rows: dict[str, dict[str, Spread]]) -> str:
    sides = list(dict.fromkeys(side for times in rows.values() for side in times))
    head = ["Work", *sides, "faster rival / scellis", "Target"]
    lines = [head, ["---"] * len(head)]
    for name, times in rows.items():
        cells = (_cell(times[side]) if side in times else "none" for side in sides)
        lines.append([ROWS[name].title, *cells, *_verdict(ROWS[name], times)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _verdict(row: Row, times: dict[str, Spread]) -> tuple[str, str]:
    rivals = [side for side in row.rivals if side in times]
    if not rivals:
        return "none", f"{row.target:g}"
    fastest = min(rivals, key=lambda side: times[side].median)
    rival, ours = times[fastest], times[SCELLIS]
    ratio = Spread(rival.median / ours.median, rival.low / ours.high, rival.high / ours.low)
    outcome = "met" if ratio.median >= row.target else "missed"
    return f"{_cell(ratio)}, {fastest}", f"{row.target:g}: {outcome}"


def _cell(spread: Spread) -> str:
    digits = sum(spread.median < limit for limit in (0.1, 10, 100))
    return f"{spread.median:.{digits}f} ({spread.low:.{digits}f} to {spread.high:.{digits}f})"
