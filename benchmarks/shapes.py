"""Graphs to measure scaling on. Node 0 is a root, and the last node is a deepest leaf."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.workload import Graph, Workload

LAYERS = 10


def _chain(number: int, _size: int, _chance: random.Random) -> list[int]:
    return [number + 1]


def _diamonds(number: int, _size: int, _chance: random.Random) -> list[int]:
    """Each diamond's bottom is the next one's top, so the paths double every three nodes."""
    return [[number + 1, number + 2], [number + 2], [number + 1]][number % 3]


def _layers(number: int, size: int, chance: random.Random) -> list[int]:
    width = size // LAYERS
    below = (number // width + 1) * width
    return [number + width, below + chance.randrange(width), below + chance.randrange(width)]


SHAPES: dict[str, tuple[Callable[[int, int, random.Random], list[int]], int]] = {
    "chain": (_chain, 1_000),
    "diamonds": (_diamonds, 1_000),
    "layers": (_layers, 10_000),
}
"""The callees of a node, and the smaller size."""


@dataclass(frozen=True)
class Shaped(Workload):
    """Its blocks call nothing of core's, so that the closure is exactly the graph."""

    builtins = ()

    def body(self, node: str) -> bytes:
        calls = [f'x = ctx.call("{self.pin(each)}", x);\n' for each in self.graph[node]]
        return f"// {self.id(node)}\n{''.join(calls)}return x;\n".encode()


def shaped(shape: str, size: int) -> Shaped:
    callees, chance = SHAPES[shape][0], random.Random(size)
    names = [f"n{number:05d}" for number in range(size)]
    graph: Graph = {
        name: [names[each] for each in sorted(set(callees(number, size, chance))) if each < size]
        for number, name in enumerate(names)
    }
    return Shaped(graph, lambda _: f"{shape}{size}")
