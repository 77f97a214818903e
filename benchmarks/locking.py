"""Time `lock` and `sync` beside uv, cargo, pnpm and bun, and judge them by their targets."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks import scenarios
from benchmarks.processes import ROOT, BenchmarkError, Scellis, install, serving, url_of
from benchmarks.report import TYPER, Report, Sample, Target, markdown, summarise
from benchmarks.rivals import TOOLS, Rivals
from benchmarks.seeding import seeded
from benchmarks.workload import Workload, own_graph
from scellis.entities.errors import ScellisError

DEFAULT_PEERS = ROOT.parent / "shared" / "bench"
QUICK_SIZE = 20


class Case(NamedTuple):
    times: Callable[[scenarios.Setting], scenarios.Times]
    size: int
    rtt_ms: int = 0
    targets: Mapping[str, Target] = {}  # by scenario; the peers run these too


def _cold(lock: Target, sync: Target) -> dict[str, Target]:
    return {"cold_lock": lock, "cold_sync": sync}


CASES = {
    "far-1000": Case(scenarios.fetch, 1_000, 30, _cold(Target(2), Target(2))),
    "far-10000": Case(scenarios.fetch, 10_000, 30, _cold(Target(3), Target(3))),
    "near-10000": Case(scenarios.fetch, 10_000, 0, _cold(Target(3, "uv"), Target(1))),
    "check-20": Case(scenarios.check, 20, 0, {"noop_lock": Target(1.5, TYPER)}),
    "check-1000": Case(scenarios.check, 1_000, 0, {"noop_lock": Target(2, TYPER)}),
    "own-1000": Case(scenarios.author, 1_000),
}
EXTRA_CASES = {
    "use-1000": Case(scenarios.use, 1_000),
    "publish-1000": Case(scenarios.publish, 1_000),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks locking", description=__doc__)
    add, cases = parser.add_argument, CASES | EXTRA_CASES
    add("--rows", nargs="+", choices=cases, help="default: all but use-1000 and publish-1000")
    add("--runs", type=int, default=5, metavar="K")
    add("--peers", type=Path, metavar="DIR", help="the peers' harness (default: ../shared/bench)")
    add("--tools", nargs="*", choices=TOOLS, default=list(TOOLS), help="the peers to time")
    add("--cutoff", type=float, default=60, metavar="SECONDS", help="for one command of a peer")
    add("--keep", type=Path, metavar="DIR", help="keep the registries and the environment here")
    add("--no-install", action="store_true", help="time this environment's scellis")
    add("--quick", action="store_true", help="one run of Scellis alone, small, with no install")
    add("--json", action="store_true", help="print JSON, not Markdown")
    options = parser.parse_args()
    if options.runs < 1 or options.cutoff <= 0:
        parser.error("--runs starts at 1, and --cutoff above 0")
    if options.peers and not (options.peers / "peers.py").is_file():
        parser.error(f"--peers: there is no peers.py in {options.peers}")
    options.cases = [cases[name] for name in options.rows or (cases if options.quick else CASES)]
    if options.quick:
        small = {each.times: each._replace(size=QUICK_SIZE, targets={}) for each in options.cases}
        vars(options).update(cases=[*small.values()], runs=1, no_install=True)
    elif not options.peers and DEFAULT_PEERS.is_dir():
        options.peers = DEFAULT_PEERS
    return options


def measure(
    case: Case, program: Path, rivals: Rivals | None, runs: int, kept: Path
) -> Iterator[Sample]:
    """The tools take turns, so that a change in the machine's load falls on all of them."""
    size, rtt = case.size, case.rtt_ms if rivals else 0
    workload = Workload(rivals.graph(size) if rivals else own_graph(size))
    _say(f"{size:,} entities, {rtt} ms: preparing the registries")
    registry, digests = seeded(workload, kept)
    with ExitStack() as stack:
        port = stack.enter_context(serving(program, registry))
        port = stack.enter_context(rivals.delayed(port, rtt)) if rivals and rtt else port
        peers = rivals.prepared(size, rtt, stack) if rivals and case.targets else []
        for run in range(1, runs + 1):
            _say(f"{size:,} entities, {rtt} ms: run {run} of {runs}")
            with tempfile.TemporaryDirectory(prefix="scellis-bench-") as folder:
                scellis = Scellis(program, url_of(port))
                setting = scenarios.Setting(scellis, workload, digests, Path(folder))
                yield from (Sample(size, rtt, *each) for each in case.times(setting))
            for peer in peers:
                yield from (Sample(size, rtt, *each) for each in peer.sample(case.targets))


def benchmark(options: argparse.Namespace, kept: Path) -> Report:
    rivals = Rivals(options.peers, options.tools, options.cutoff) if options.peers else None
    if options.no_install:
        program = Path(sys.executable).with_name("scellis")
    else:
        _say("installing Scellis into an environment of its own")
        program = install(kept)
    rows = []
    for case in options.cases:
        rows += summarise(measure(case, program, rivals, options.runs, kept), case.targets)
    alone = ["Without the peers' harness: Scellis alone, on its own graph, with no latency."]
    tools = [tool for tool in TOOLS if any(tool in row.seconds for row in rows)]
    return Report(_setup(options, tools), rows, rivals.notes if rivals else alone)


def _setup(options: argparse.Namespace, tools: list[str]) -> dict[str, str]:
    return {
        "Machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "Python": platform.python_version(),
        "Install": "this environment's" if options.no_install else "plain, in its own environment",
        "Runs": str(options.runs),
        **{tool: subprocess.getoutput(f"{tool} --version") for tool in tools},
    }


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def main() -> None:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="scellis-bench-") as base:
            report = benchmark(options, (options.keep or Path(base)).absolute())
    except (BenchmarkError, ScellisError) as error:
        sys.exit(f"no figures: {error}")
    print(msgspec.json.encode(report).decode() if options.json else markdown(report))


if __name__ == "__main__":
    main()
