"""Check that ten times the entities cost at most twelve times the time, in under 1 GiB."""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import BenchmarkError, Cost, Scellis, expect, serving, url_of
from benchmarks.scenarios import locked
from benchmarks.seeding import seed_log
from benchmarks.shapes import SHAPES, shaped
from benchmarks.workload import Workload
from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.packs.store import Store

FACTOR, MOST_GROWTH, MOST_MIB, QUICK_SIZE = 10, 12, 1024, 20
PROGRAM = Path(sys.executable).with_name("scellis")

Costs = Iterator[tuple[str, Cost]]

_PIN = re.compile(r"(user/[a-z0-9]+/n[0-9]+)@1")


class Row(NamedTuple):
    shape: str
    work: str
    size: int
    small: Cost
    large: Cost  # at FACTOR times the size

    @property
    def growth(self) -> tuple[float, float]:
        return self.large.wall / self.small.wall, self.large.cpu / self.small.cpu

    @property
    def within_limits(self) -> bool:
        return max(self.growth) <= MOST_GROWTH and self.large.peak < MOST_MIB

    def __str__(self) -> str:
        pairs = zip(self.small, self.large, (".2f", ".2f", ",.0f"), strict=True)
        wall, cpu, peak = (f"{small:{form}} → {large:{form}}" for small, large, form in pairs)
        sizes, growth = f"{self.size:,} → {self.size * FACTOR:,}", self.growth
        cells = [self.shape, sizes, self.work, wall, f"{growth[0]:.1f}", cpu, f"{growth[1]:.1f}"]
        return f"| {' | '.join([*cells, peak])} |"


HEAD = "| Graph | Entities | Work | Wall s | Growth | CPU s | Growth | Peak MiB |\n" + "| --- " * 8


def consume(scellis: Scellis, workload: Workload, digests: dict[str, str], base: Path) -> Costs:
    folder, home = base / "consumer", base / "home"
    workload.write_consumer(folder)
    yield "lock", scellis.cost(folder, base / "lock-home", "lock")[0]
    expect(locked(folder) == digests, "lock didn't pin exactly what was published")

    yield "sync", scellis.cost(folder, home, "sync", "--locked")[0]
    with closing(Store(home)) as store:
        for body in map(workload.body, workload.graph):
            expect(store.read(digest_of(body)) == body, "sync left a body out")

    cost, text = scellis.cost(folder, home, "tree")
    expect(set(_PIN.findall(text)) == digests.keys(), "tree left an entity out")
    yield "tree", cost

    leaf = workload.id(max(workload.graph))
    cost, text = scellis.cost(folder, home, "why", leaf)
    named, roots = set(_PIN.findall(text)), set(map(workload.id, workload.roots))
    expect(leaf in named and bool(named & roots), "why has no chain from a root to the leaf")
    yield "why", cost

    cost, text = scellis.cost(folder, home, "audit")
    expect(f"{len(digests):,} entities" in text, "audit didn't cover the closure")
    yield "audit", cost


def author(scellis: Scellis, folder: Path, digests: dict[str, str], home: Path) -> Costs:
    (folder / "scellis.lock").unlink(missing_ok=True)
    for work in ("own: first lock", "own: lock again"):
        yield work, scellis.cost(folder, home, "lock")[0]
        expect(locked(folder) == digests, f"{work} has other digests than were published")


def measure(shape: str, size: int, runs: int) -> dict[str, Cost]:
    """The least time of the runs, since other load only adds to it, and the most memory."""
    samples: dict[str, list[Cost]] = {}
    workload = shaped(shape, size)
    with tempfile.TemporaryDirectory(prefix="scellis-scale-") as name:
        base = Path(name)
        digests = seed_log(workload, base / "registry" / "data")
        workload.write_author(base / "author", workload.owner_of(""))
        with serving(PROGRAM, base / "registry") as port:
            scellis = Scellis(PROGRAM, url_of(port))
            for _ in range(runs):
                with tempfile.TemporaryDirectory(dir=base) as scratch:
                    for work, cost in chain(
                        consume(scellis, workload, digests, Path(scratch)),
                        author(scellis, base / "author", digests, Path(scratch) / "author-home"),
                    ):
                        print(f"{shape}, {size:,}: {work}, {cost.wall:.2f} s", file=sys.stderr)
                        samples.setdefault(work, []).append(cost)
    columns = {work: list(zip(*costs, strict=True)) for work, costs in samples.items()}
    return {
        work: Cost(min(wall), min(cpu), max(peak)) for work, (wall, cpu, peak) in columns.items()
    }


def rows(shape: str, size: int, runs: int) -> list[Row]:
    small, large = measure(shape, size, runs), measure(shape, size * FACTOR, runs)
    return [Row(shape, work, size, small[work], large[work]) for work in small]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    add("--runs", type=int, default=1, metavar="K")
    add("--quick", action="store_true", help="tiny graphs: check the results, and no limit")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs starts at 1")
    print(f"{HEAD}|")
    past = []
    try:
        for shape in options.shapes:
            for row in rows(shape, QUICK_SIZE if options.quick else SHAPES[shape][1], options.runs):
                print(row, flush=True)
                past += [] if options.quick or row.within_limits else [f"{shape}: {row.work}"]
    except (BenchmarkError, ScellisError) as error:
        sys.exit(f"no further figures: {error}")
    if past:
        sys.exit(f"past a limit: {'; '.join(past)}")


if __name__ == "__main__":
    main()
