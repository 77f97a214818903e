"""Time `lock`, `sync`, `run` and `publish` beside uv, cargo, pnpm and bun."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, product
from pathlib import Path

import msgspec

from benchmarks import scenarios
from benchmarks.processes import ROOT, BenchmarkError, Scellis, install, serving, url_of
from benchmarks.report import SCELLIS, Report, Sample, markdown, summarise
from benchmarks.rivals import TOOLS, Rivals
from benchmarks.seeding import seed
from benchmarks.workload import Workload, own_graph
from scellis.entities.errors import ScellisError
from scellis.runtime.devices import list_profiles

DEFAULT_PEERS = ROOT.parent / "shared" / "bench"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--sizes", type=int, nargs="+", default=[20, 1000], metavar="N")
    add("--rtt-ms", type=int, nargs="+", default=[0, 30], metavar="MS")
    add("--runs", type=int, default=5, metavar="K")
    add("--peers", type=Path, metavar="DIR", help="the peers' harness (default: ../shared/bench)")
    add("--tools", nargs="*", choices=TOOLS, default=list(TOOLS), help="the peers to time")
    add("--no-install", action="store_true", help="time this environment's scellis")
    add("--quick", action="store_true", help="one run of Scellis alone, small, with no install")
    add("--json", action="store_true", help="print JSON, not Markdown")
    options = parser.parse_args()
    if min(*options.sizes, options.runs) < 1 or min(options.rtt_ms) < 0:
        parser.error("--sizes and --runs start at 1, and --rtt-ms at 0")
    if options.peers and not (options.peers / "peers.py").is_file():
        parser.error(f"--peers: there is no peers.py in {options.peers}")
    if options.quick:
        vars(options).update(sizes=[20], rtt_ms=[0], runs=1, peers=None, no_install=True)
    elif not options.peers and DEFAULT_PEERS.is_dir():
        options.peers = DEFAULT_PEERS
    return options


def measure(
    program: Path, rivals: Rivals | None, size: int, rtts: list[int], runs: int, base: Path
) -> Iterator[Sample]:
    """The tools take turns, so that a change in the machine's load falls on all of them."""
    workload = Workload(rivals.graph(size) if rivals else own_graph(size))
    with ExitStack() as stack:
        ports = [stack.enter_context(serving(program, base / each)) for each in ("read", "write")]
        _say(f"publishing {size:,} Packs")
        digests = seed(workload, url_of(ports[0]), base / "seed-home")
        for rtt, run in product(rtts, range(1, runs + 1)):
            _say(f"{size:,} entities, {rtt} ms, run {run} of {runs}")
            with ExitStack() as turn:
                folder = Path(turn.enter_context(tempfile.TemporaryDirectory(dir=base)))
                seen = [
                    turn.enter_context(rivals.delayed(port, rtt)) if rivals and rtt else port
                    for port in ports
                ]
                reader, writer = (Scellis(program, url_of(port)) for port in seen)
                times = chain(
                    scenarios.consume(reader, workload, digests, folder),
                    scenarios.author(writer, workload.graph, f"author-{rtt}-{run}", folder),
                )
                yield from (Sample(size, rtt, SCELLIS, *each) for each in times)
            if rivals:
                yield from (Sample(size, rtt, *each) for each in rivals.sample(size, rtt))


def benchmark(options: argparse.Namespace, base: Path) -> Report:
    rivals = Rivals(options.peers, options.tools) if options.peers else None
    if options.no_install:
        program = Path(sys.executable).with_name("scellis")
    else:
        _say("installing Scellis into a temporary environment")
        program = install(base)
    rtts = list(dict.fromkeys(options.rtt_ms)) if rivals else [0]
    samples = [
        sample
        for size in dict.fromkeys(options.sizes)
        for sample in measure(program, rivals, size, rtts, options.runs, base / str(size))
    ]
    return Report(_setup(options, samples), summarise(samples), _notes(rivals))


def _setup(options: argparse.Namespace, samples: list[Sample]) -> dict[str, str]:
    peers = dict.fromkeys(sample.tool for sample in samples if sample.tool != SCELLIS)
    return {
        "Machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "Device": next((profile.name for profile in list_profiles()), "none; NumPy ran the ops"),
        "Python": platform.python_version(),
        "Install": "this environment's" if options.no_install else "plain, in a new environment",
        "Runs": str(options.runs),
        **{tool: subprocess.getoutput(f"{tool} --version") for tool in peers},
    }


def _notes(rivals: Rivals | None) -> list[str]:
    if rivals is None:
        return ["Without the peers' harness: Scellis alone, on its own graph, with no latency."]
    return [
        f"{tool} at {size:,} entities and {rtt} ms: {reason}"
        for (tool, size, rtt), reason in rivals.failures.items()
    ]


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def main() -> None:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="scellis-bench-") as base:
            report = benchmark(options, Path(base))
    except (BenchmarkError, ScellisError) as error:
        sys.exit(f"no figures: {error}")
    print(msgspec.json.encode(report).decode() if options.json else markdown(report))


if __name__ == "__main__":
    main()
