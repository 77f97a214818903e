"""The near part of a dependency graph, laid out in columns from left to right.

Each entity stands one column past its furthest caller. An edge that passes a column gets a slot
in it, so no line runs behind a box.
"""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import NamedTuple

from scellis.entities.names import CORE, owner_of
from scellis.resolver.graph import dependencies_first

MOST_NODES, MOST_NEW, MOST_DEPTH = 24, 16, 3  # `MOST_NEW` is for each caller
LOOKED_AT = 200  # of each entity's callees
WIDTH, HEIGHT = 168, 44
_COLUMN, _GAP, _LANE, _MARGIN = WIDTH + 44, 10, 6, 10

_Slot = tuple[str, int]  # an entity's own column, or a later one that its edges pass


class Box(NamedTuple):
    pin: str
    x: float
    y: float
    uses: list[str]  # those that are drawn
    more: bool  # whether it uses others too
    width: int = WIDTH
    height: int = HEIGHT


class Drawing(NamedTuple):
    boxes: list[Box]  # each before those that it uses
    paths: list[str]
    width: float
    height: float


def drawn(root: str, callees: Callable[[str, int], list[str]]) -> Drawing:
    used = _nearest(root, callees)
    edges = {pin: [each for each in used[pin] if each in used] for pin in used}
    order = dependencies_first(edges)[::-1]
    column = dict.fromkeys(used, 0)
    for pin in order:
        column |= {each: max(column[each], column[pin] + 1) for each in edges[pin]}
    links = _links(edges, column)
    middle, height = _placed(root, links, column)

    def left(slot: _Slot) -> float:
        return _MARGIN + slot[1] * _COLUMN

    paths = []
    for source, target in links:
        x, y, end, level = left(source) + WIDTH, middle[source], left(target), middle[target]
        curve = f"M{x} {y}C{(x + end) / 2} {y} {(x + end) / 2} {level} {end} {level}"
        arrives = column[target[0]] == target[1]
        paths.append(curve + ("m-6 -4l6 4l-6 4" if arrives else f"h{WIDTH}"))
    slots = sorted(column.items(), key=lambda slot: (slot[1], middle[slot]))
    boxes = [
        Box(pin, left((pin, at)), middle[pin, at] - HEIGHT / 2, edges[pin], edges[pin] != used[pin])
        for pin, at in slots
    ]
    return Drawing(boxes, paths, boxes[-1].x + WIDTH + _MARGIN, height)


def _nearest(root: str, callees: Callable[[str, int], list[str]]) -> dict[str, list[str]]:
    depth, queue, used = {root: 0}, [root], {}
    for pin in queue:
        used[pin] = callees(pin, LOOKED_AT)
        room = min(MOST_NEW, MOST_NODES - len(queue)) if depth[pin] < MOST_DEPTH else 0
        unseen = (each for each in used[pin] if each not in depth)
        new = sorted(unseen, key=lambda each: owner_of(each) == CORE)[:room]  # Core tells least.
        depth |= dict.fromkeys(new, depth[pin] + 1)
        queue += new
    return used


def _links(edges: Mapping[str, list[str]], column: Mapping[str, int]) -> list[tuple[_Slot, _Slot]]:
    """Steps from one column to the next. An entity's edges share a lane until they branch off."""
    links = []
    for pin, targets in edges.items():
        last = max((column[each] for each in targets), default=0)
        links += [((pin, at), (pin, at + 1)) for at in range(column[pin], last - 1)]
        links += [((pin, column[each] - 1), (each, column[each])) for each in targets]
    return links


def _placed(
    root: str, links: list[tuple[_Slot, _Slot]], column: Mapping[str, int]
) -> tuple[dict[_Slot, float], float]:
    """The middle of each slot, and the height. A column is sorted by where its callers are."""
    callers: dict[_Slot, list[_Slot]] = {}
    for source, target in links:
        callers.setdefault(target, []).append(source)
    middle: dict[_Slot, float] = {(root, 0): 0}
    tallest = HEIGHT
    for at in range(1, max(column.values()) + 1):
        slots = [slot for slot in callers if slot[1] == at]
        slots.sort(key=lambda slot: fmean(middle[each] for each in callers[slot]))
        sizes = [HEIGHT if column[pin] == at else _LANE for pin, _ in slots]
        tallest = max(tallest, total := sum(sizes) + _GAP * (len(sizes) - 1))
        top = -total / 2
        for slot, size in zip(slots, sizes, strict=True):
            middle[slot] = top + size / 2
            top += size + _GAP
    return {slot: y + tallest / 2 + _MARGIN for slot, y in middle.items()}, tallest + 2 * _MARGIN
