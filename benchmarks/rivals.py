"""The peers' harness, which is kept outside this repository and loaded from a folder."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks.workload import Graph

TOOLS = ("uv", "cargo", "pnpm", "bun")


class Rivals:
    """Gives the graph, the latency proxy and the peers' times."""

    def __init__(self, folder: Path, tools: list[str]) -> None:
        sys.dont_write_bytecode = True  # The folder isn't ours.
        sys.path.append(str(folder))
        os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # pip puts uv there.
        self._graph, self._delay, self._peers = map(
            importlib.import_module, ("graph", "delay", "peers")
        )
        self.tools = tools
        self.failures: dict[tuple[str, int, int], str] = {}

    def graph(self, size: int) -> Graph:
        graph: Graph = self._graph.layered(size)
        return graph

    def delayed(self, port: int, rtt_ms: int) -> AbstractContextManager[int]:
        proxy: AbstractContextManager[int] = self._delay.delayed(port, rtt_ms)
        return proxy

    def sample(self, size: int, rtt_ms: int) -> Iterator[tuple[str, str, float]]:
        """Time each tool once. One that is missing or fails is noted, and not tried again."""
        for tool in self.tools:
            if (tool, size, rtt_ms) in self.failures:
                continue
            # Without HTTP/2, which needs TLS, cargo has two connections and latency cripples it.
            tls = tool == "cargo" and rtt_ms > 0
            try:
                times = self._peers.measure(tool, size, rtt_ms, 1, tls=tls)
            except self._peers.PeerError as error:
                self.failures[tool, size, rtt_ms] = str(error)
            else:
                yield from ((tool, scenario, seconds) for scenario, seconds in times.items())
