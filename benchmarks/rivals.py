"""The peers' harness, which is kept outside this repository and loaded from a folder."""

import importlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from benchmarks.processes import BenchmarkError
from benchmarks.workload import Graph

TOOLS = ("uv", "cargo", "pnpm", "bun")
ONCE_SECONDS = 8  # A peer that needs longer for a command is timed once.


class Rivals:
    """Gives the graph, the latency proxy and the peers."""

    def __init__(self, folder: Path, tools: list[str], cutoff: float) -> None:
        sys.dont_write_bytecode = True  # The folder isn't ours.
        sys.path.append(str(folder))
        os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # pip puts uv there.
        self._folder = folder
        self.harness: Any = importlib.import_module("peers")
        self.harness.TIMEOUT_S = cutoff
        missing = [each for each in (*tools, "nginx") if tools and not shutil.which(each)]
        self._tools = [] if "nginx" in missing else [each for each in tools if each not in missing]
        self.notes = [f"{each} is not on PATH." for each in missing]

    def graph(self, size: int) -> Graph:
        graph: Graph = self.harness.layered(size)
        return graph

    @contextmanager
    def delayed(self, port: int, rtt_ms: int) -> Iterator[int]:
        """The port of a proxy. Its stderr is dropped: asyncio reports each closed socket."""
        options = ["--listen", "0", "--to", str(port), "--rtt-ms", str(rtt_ms)]
        command = [sys.executable, "-B", str(self._folder / "delay.py"), *options]
        with Popen(command, stdout=PIPE, stderr=DEVNULL, text=True) as proxy:
            try:
                if not (proxy.stdout and (found := re.search(r":(\d+)", proxy.stdout.readline()))):
                    raise BenchmarkError("the latency proxy didn't start")
                yield int(found[1])
            finally:
                proxy.terminate()

    def prepared(self, size: int, rtt_ms: int, stack: ExitStack) -> list["Peer"]:
        """Each peer with its registry, which serves until the stack closes."""
        return [Peer(self, tool, size, rtt_ms, stack) for tool in self._tools]


class Peer:
    """This drives the harness's private `_Bench`. Its `measure` writes the registry for each call,
    runs every scenario, and loses all their times if one is cut off."""

    def __init__(self, rivals: Rivals, tool: str, size: int, rtt_ms: int, stack: ExitStack) -> None:
        harness, graph = rivals.harness, rivals.graph(size)
        # Without HTTP/2, which needs TLS, cargo has two connections and latency cripples it.
        tls = tool == "cargo" and rtt_ms > 0
        base = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scellis-peer-")))
        port = stack.enter_context(harness.nginx(base, tls))
        port = stack.enter_context(rivals.delayed(port, rtt_ms)) if rtt_ms else port
        url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        self._peer = harness.PEERS[tool]
        self._peer.write_registry(graph, base / "www", url)
        self._bench = harness._Bench(
            self._peer, graph, base, url, base / "cert.pem" if tls else None
        )
        self._rivals, self._tool, self._done = rivals, tool, False
        self._label = f"{tool} at {size:,} entities and {rtt_ms} ms"

    def sample(self, scenarios: Collection[str]) -> Iterator[tuple[str, str, float]]:
        """One time for each. A peer that fails or is cut off is noted, and not tried again."""
        if self._done:
            return
        slowest = 0.0
        try:
            with tempfile.TemporaryDirectory(prefix="scellis-peer-") as folder:
                for scenario, seconds in self._times(Path(folder), scenarios):
                    slowest = max(slowest, seconds)
                    if scenario in scenarios:
                        yield self._tool, scenario, seconds
        except self._rivals.harness.PeerError as error:
            self._stop(str(error).replace("skipped:", "cut off:"))
        if slowest > ONCE_SECONDS and not self._done:
            self._stop(f"not run again, since a command took over {ONCE_SECONDS} s")

    def _stop(self, reason: str) -> None:
        self._done = True
        self._rivals.notes.append(f"{self._label}: {reason}.")

    def _times(self, folder: Path, scenarios: Collection[str]) -> Iterator[tuple[str, float]]:
        bench, peer = self._bench, self._peer
        (project := folder / "project").mkdir()
        peer.write_project(bench.graph, project)
        seconds, _ = bench._run(peer.cold_lock, project, folder / "lock-home")
        bench._expect_all("the cold lock", (project / peer.lockfile).read_text())
        yield "cold_lock", seconds
        if "noop_lock" in scenarios:
            yield "noop_lock", bench._run(peer.noop_lock, project, folder / "lock-home")[0]
        if "cold_sync" in scenarios:
            seconds, paths = bench._run(peer.cold_sync, project, folder / "sync-home")
            artifacts = [path for path in paths if path.endswith(peer.artifact)]
            bench._expect_all("the download log", "\n".join(artifacts))
            yield "cold_sync", seconds
