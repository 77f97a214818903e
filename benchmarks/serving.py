"""Requests a second under wrk beside verdaccio, pypiserver and nginx, and a small remote run."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles

from benchmarks import servers
from benchmarks.processes import BenchmarkError, expect
from benchmarks.servers import ARTIFACT, Site, get, installed

CONNECTIONS = 32
WORKS = ("metadata", "1 KiB artifact")
LOGGED = ", logging each request"

# wrk passes bodies to Lua only if there is a `response`, which costs it time.
_COMPARING = """
function init(args) wanted = io.open(args[1], "rb"):read("*a") end
function response(status, headers, body) if body ~= wanted then wrong = (wrong or 0) + 1 end end
"""
_REPORTING = """
local threads = {}
function setup(thread) table.insert(threads, thread) end
function done(summary)
  local e = summary.errors
  local faults = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, summary.duration, faults, threads[1]:get("wrong") or 0)
end
"""

Rates = dict[tuple[str, str], list[float]]  # by server and work


def wrk(url: str, seconds: int, scratch: Path, wanted: bytes | None = None) -> float:
    """Requests a second. With `wanted`, every answer is compared with it."""
    (scratch / "wanted").write_bytes(wanted or b"")
    (scratch / "wrk.lua").write_text(_REPORTING + (_COMPARING if wanted else ""))
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", "-swrk.lua"]
    done = subprocess.run(
        [*command, url, "--", "wanted"], cwd=scratch, capture_output=True, text=True, check=False
    )
    expect(done.returncode == 0, f"wrk failed: {done.stdout}{done.stderr}")
    requests, microseconds, faults, wrong = map(int, done.stdout.split()[-4:])
    expect(requests > 0, f"{url} answered nothing")
    expect(faults + wrong == 0, f"{url}: wrk saw {faults} errors and {wrong} wrong answers")
    return requests / microseconds * 1e6


def _targets(site: Site) -> Iterator[tuple[str, str, bytes]]:
    """Each work's URL, and the bytes that it gives."""
    metadata = get(site.url + site.metadata)
    expect(site.mention in metadata, f"{site.metadata} doesn't name the artifact")
    expect(get(site.url + site.artifact) == ARTIFACT, f"{site.artifact} is not the artifact")
    yield WORKS[0], site.url + site.metadata, metadata
    yield WORKS[1], site.url + site.artifact, ARTIFACT


def measure(sites: dict[str, Site], runs: int, seconds: int, scratch: Path) -> Rates:
    """An untimed turn warms each server and compares every answer. Then they take turns."""
    targets = [(name, *each) for name, site in sites.items() for each in _targets(site)]
    for _, _, url, wanted in targets:
        wrk(url, seconds, scratch, wanted)
    rates: Rates = defaultdict(list)
    for name, work, url, wanted in targets * runs:
        rates[name, work].append(wrk(url, seconds, scratch))
        expect(get(url) == wanted, f"{url} changed under load")
    return rates


def run_times(url: str, samples: int) -> list[float]:
    """Milliseconds, for other values each time. The first tenth, with the proof, is left out."""
    chance, times = random.Random(0), []
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        for _ in range(samples + samples // 10):
            x = [chance.randint(-99, 99) for _ in range(16)]
            body, start = json.dumps({"ref": "relu", "inputs": {"x": x}}), time.perf_counter()
            connection.request("POST", "/v1/run", body.encode())
            answer = connection.getresponse().read()
            times.append(1000 * (time.perf_counter() - start))
            found = json.loads(answer).get("outputs", {}).get("out", {}).get("data")
            expect(found == [max(each, 0) for each in x], f"a run answered {answer!r}")
    return times[-samples:]


def _start(stack: ExitStack, scratch: Path, *, alone: bool) -> dict[str, Site]:
    def folder() -> Path:
        return Path(tempfile.mkdtemp(dir=scratch))

    ours = stack.enter_context(servers.scellis(folder(), logged=False))
    if alone:
        return {"scellis": ours}
    others = {"scellis" + LOGGED: servers.scellis(folder(), logged=True)}
    if installed("verdaccio"):
        others["verdaccio"] = servers.verdaccio(folder(), logged=False)
        others["verdaccio" + LOGGED] = servers.verdaccio(folder(), logged=True)
    if installed("pypi-server"):
        others["pypiserver"] = servers.pypiserver(folder())
    if installed("nginx"):
        others["nginx"] = servers.nginx(folder(), get(ours.url + ours.metadata))
    return {"scellis": ours} | {name: stack.enter_context(each) for name, each in others.items()}


def table(rates: Rates) -> Iterator[str]:
    """Each peer is set against the Scellis that logs as it does."""
    yield "| Work | Server | Requests a second | scellis / this |\n| --- | --- | --- | --- |"
    for name, work in sorted(rates, key=lambda key: WORKS.index(key[1])):
        its, ours = rates[name, work], rates["scellis" + LOGGED * name.endswith(LOGGED), work]
        ratios = median(ours) / median(its), min(ours) / max(its), max(ours) / min(its)
        ratio = "" if its is ours else "{:.2f} ({:.2f} to {:.2f})".format(*ratios)
        rate = f"{median(its):,.0f} ({min(its):,.0f} to {max(its):,.0f})"
        yield f"| {work} | {name} | {rate} | {ratio} |"


def benchmark(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    with ExitStack() as stack:
        sites = _start(stack, scratch, alone=options.quick or options.alone)
        if installed("wrk") and options.runs:
            yield from table(measure(sites, options.runs, options.seconds, scratch))
        times = run_times(sites["scellis"].url, 10 if options.quick else 1000)
    yield "\n| Work | Median ms | Lowest | 99th percentile |\n| --- | --- | --- | --- |"
    worst = quantiles(times, n=100, method="inclusive")[-1]
    yield f"| `POST /v1/run`, warm | {median(times):.2f} | {min(times):.2f} | {worst:.2f} |"
    tools = ("wrk", "verdaccio", "pypi-server", "nginx")
    if missing := [each for each in tools if not installed(each)]:
        yield f"\nNot on PATH: {', '.join(missing)}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks serving", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, metavar="K", help="0 skips wrk")
    parser.add_argument("--seconds", type=int, default=2, metavar="S", help="of each run of wrk")
    parser.add_argument("--alone", action="store_true", help="start no peer")
    parser.add_argument("--quick", action="store_true", help="Scellis alone, once, for a second")
    options = parser.parse_args()
    if options.runs < 0 or options.seconds < 1:
        parser.error("--runs starts at 0, and --seconds at 1")
    if options.quick:
        options.runs, options.seconds = min(options.runs, 1), 1
    try:
        with tempfile.TemporaryDirectory(prefix="scellis-bench-") as scratch:
            print("\n".join(benchmark(options, Path(scratch))))
    except BenchmarkError as error:
        sys.exit(f"no figures: {error}")


if __name__ == "__main__":
    main()
