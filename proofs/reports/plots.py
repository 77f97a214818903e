"""A case's errors as an SVG picture: where in each output they lie, and at which values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

import numpy as np

from scellis.proofs.reports.samples import Sample
from scellis.proofs.tolerance import Expected

_LEFT, _TOP, _WIDTH, _HEIGHT, _GAP, _ROW = 80, 80, 380, 220, 50, 310
_DECADES = 6  # shown on each side of the bound; what lies further out sits on the edge
_RED, _BLUE = "#c62828", "#1565c0"


def error_plot(title: str, outputs: Mapping[str, Sample]) -> bytes:
    width, height = _LEFT + 2 * _WIDTH + _GAP + 40, _TOP + _ROW * len(outputs) - 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _text(_LEFT, 28, title, "start", size=15),
    ]
    for row, (name, sample) in enumerate(outputs.items()):
        parts += _row(name, sample, _TOP + _ROW * row)
    return "\n".join([*parts, "</svg>\n"]).encode()


def _row(name: str, sample: Sample, top: int) -> Iterator[str]:
    expected = Expected(np.array(sample.want), np.array(sample.bound))
    shares = expected.excess(np.array(sample.got)).tolist()
    shown = dict(zip(sample.flat, shares, strict=True))
    over = sum(share > 1 for share in shown.values())
    caption = f"{name}: error / bound, log scale. {over} of {len(shown)} sampled elements are over"
    yield _text(_LEFT, top - 14, f"{caption}; the worst, ringed, is {max(shares):.3g}", "start")
    for decade in range(-_DECADES, _DECADES + 1, 3):
        edge = {-_DECADES: "≤ ", _DECADES: "≥ "}.get(decade, "")
        label = f"{edge}1e{decade}" if decade else "bound"
        yield _text(_LEFT - 8, _y(10.0**decade, top) + 4, label, "end")
    yield from _panel(f"flat index in {name}", sample.flat, shares, _LEFT, top)
    yield from _panel("the reference's value", sample.want, shares, _LEFT + _WIDTH + _GAP, top)


def _panel(
    label: str, places: Sequence[float], shares: Sequence[float], left: int, top: int
) -> Iterator[str]:
    points = [each for each in zip(places, shares, strict=True) if math.isfinite(each[0])]
    low, high = (end((x for x, _ in points), default=0) for end in (min, max))
    bound = _y(1, top)
    yield f'<rect x="{left}" y="{top}" width="{_WIDTH}" height="{_HEIGHT}" fill="#f3f3f3"/>'
    yield f'<path d="M{left} {bound}h{_WIDTH}" stroke="{_RED}" stroke-dasharray="5 4"/>'
    worst = max(points, key=lambda point: point[1], default=None)
    for point in points:
        x = left + 8 + (_WIDTH - 16) * (point[0] - low) / (high - low or 1)
        at = f'cx="{x:.1f}" cy="{_y(point[1], top):.1f}"'
        yield f'<circle {at} r="2" fill="{_RED if point[1] > 1 else _BLUE}"/>'
        if point is worst:
            yield f'<circle {at} r="6" fill="none" stroke="black"/>'
    yield _text(left, top + _HEIGHT + 16, f"{low:.7g}", "start")
    yield _text(left + _WIDTH, top + _HEIGHT + 16, f"{high:.7g}", "end")
    yield _text(left + _WIDTH / 2, top + _HEIGHT + 32, label, "middle")


def _y(share: float, top: int) -> float:
    decades = math.log10(min(max(share, 10.0**-_DECADES), 10.0**_DECADES))
    return top + _HEIGHT / 2 - (_HEIGHT / 2 - 8) * decades / _DECADES


def _text(x: float, y: float, text: str, anchor: str, size: int = 12) -> str:
    style = f'text-anchor="{anchor}" font-size="{size}"'
    return f'<text x="{x}" y="{y:.1f}" {style}>{escape(text)}</text>'
