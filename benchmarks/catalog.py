"""A registry with 100,000 entities: start-up, search, lookup, pages, memory and publishing."""

import argparse
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil
import urllib3

from benchmarks.population import COMMON, OWNER_PACKS, PACK_ENTITIES, WORDS, populate
from benchmarks.processes import BenchmarkError, expect, serving, url_of
from benchmarks.seeding import seed
from benchmarks.shapes import Shaped
from scellis.entities.limits import MIB
from scellis.registry.ledger.data import open_log

ENTITIES, QUICK_ENTITIES = 100_000, 2 * OWNER_PACKS * PACK_ENTITIES
START_SECONDS, REQUEST_MS, MEMORY_MIB, PUBLISH_RATIO = 2, 20, 500, 2
PAGE_MS = 100
SCELLIS = Path(sys.executable).with_name("scellis")


class Row(NamedTuple):
    work: str
    value: float  # a median, for times
    worst: float
    unit: str
    limit: float | None

    def __str__(self) -> str:
        limit = f"{self.limit:g} {self.unit}" if self.limit else ""
        return f"| {self.work} | {self.value:.2f} {self.unit} | {self.worst:.2f} | {limit} |"

    @property
    def within_limit(self) -> bool:
        return self.limit is None or self.value < self.limit


def seeded(folder: Path, entities: int) -> list[str]:
    """The pins of the registry in this folder, which is filled unless an earlier run did that."""
    if not (listed := folder / "pins.txt").exists():
        expect(not (folder / "data").exists(), f"{folder} is half seeded: delete it")
        listed.write_text("\n".join(populate(folder / "data", entities)))
    pins = listed.read_text().split()
    expect(len(pins) == entities, f"{folder} has {len(pins):,} entities, not {entities:,}")
    return pins


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _start_up(folder: Path) -> float:
    with ExitStack() as stack:
        return _seconds(lambda: stack.enter_context(serving(SCELLIS, folder)))


def _requests(url: str, pins: list[str], samples: int) -> Iterator[Row]:
    chance, pool = random.Random(1), urllib3.PoolManager(retries=False)
    cursor = pool.request("GET", f"{url}/v1/search?q={COMMON}&limit=100").json()["next"]
    newest, rare = pins[-len(pins) // 10 :], WORDS[min(len(WORDS), len(pins) // 10) // 2 :]
    found: Callable[[Any], object] = lambda answer: answer["results"]  # noqa: E731
    searches = {
        "a rare word": lambda: f"q={chance.choice(rare[: len(pins) // 100])}",
        "a word of every entity": lambda: f"q={COMMON}",
        "the same, a later page": lambda: f"q={COMMON}&cursor={cursor}",
        "three common words": lambda: f"q={COMMON}+{WORDS[0]}+{WORDS[1]}",
        "a common word, `tier=verified`": lambda: f"q={COMMON}&tier=verified",
        "a common word, three filters": lambda: f"q={COMMON}&effect=net&dtype=f32&license=MIT",
        "filters alone": lambda: "taxonomy=webir.op&dtype=f16&overridable=true",
    }
    works = {f"search: {name}": ("/v1/search?", make, found) for name, make in searches.items()}
    works["search: common filters that nothing passes"] = (
        "/v1/search?",
        lambda: f"q={COMMON}&taxonomy=webir.block&overridable=true",
        lambda answer: answer["results"] == [],
    )
    trusted: Callable[[Any], object] = lambda answer: answer["min_trust"]  # noqa: E731
    works["lookup: a pin of the newest tenth"] = (
        "/v1/entities/",
        lambda: chance.choice(newest),
        trusted,
    )
    works["lookup: any id"] = ("/v1/entities/", lambda: chance.choice(pins).split("@")[0], trusted)
    works["dependants: the most used entity"] = ("/v1/dependants/", lambda: "softmax", found)
    for work, (path, make, right) in works.items():
        times = []
        for _ in range(samples):
            taken, answer = _timed_get(pool, target := url + path + make())
            expect(bool(right(answer.json())), f"wrong: {target}")
            times.append(taken)
        yield Row(work, median(times), max(times), "ms", REQUEST_MS)


def _timed_get(pool: urllib3.PoolManager, target: str) -> tuple[float, urllib3.BaseHTTPResponse]:
    start = time.perf_counter()
    response = pool.request("GET", target)
    taken = 1000 * (time.perf_counter() - start)
    expect(response.status == 200, f"{response.status} from {target}")
    return taken, response


def _deepest(folder: Path, pins: list[str]) -> tuple[int, str]:
    """The size of the largest closure in the newest Pack, and whose it is."""
    with closing(open_log(folder / "data")) as log:
        return max((len(log.view().closure([pin])), pin) for pin in pins[-PACK_ENTITIES:])


def _pages(url: str, pins: list[str], deepest: tuple[int, str], samples: int) -> Iterator[Row]:
    chance, pool = random.Random(1), urllib3.PoolManager(retries=False)
    size, deep = deepest

    def any_pack() -> tuple[str, str]:
        number = chance.randrange(len(pins) // PACK_ENTITIES)
        return f"/packs/owner{number // OWNER_PACKS}/p{number}", pins[number * PACK_ENTITIES]

    # Each gives a path, and something that its page must hold.
    works: dict[str, Callable[[], tuple[str, str]]] = {
        "home": lambda: ("/", "Just published"),
        "search, a word of every entity": lambda: (f"/search?q={COMMON}", 'rel="next"'),
        "an owner": lambda: ("/owners/owner1", f"{OWNER_PACKS} Packs"),
        "any Pack": any_pack,
        "any entity": lambda: (f"/{(pin := chance.choice(pins))}", pin),
        f"an entity with a closure of {size:,}": lambda: (f"/{deep}", deep),
        "a diff of two versions": lambda: (f"/{deep}/diff?from=1&to=2", "summary"),
        "the most used entity": lambda: ("/core/softmax", "/user/owner"),
        "its dependants": lambda: ("/core/softmax/dependants", "/user/owner"),
        "the dashboard, without subscribers": lambda: ("/relay", "subscriber"),
    }
    for work, make in works.items():
        times = []
        for path, text in (make() for _ in range(samples)):
            taken, answer = _timed_get(pool, url + path)
            expect(text.encode() in answer.data, f"{path} lacks {text!r}")
            times.append(taken)
        yield Row(f"page: {work}", median(times), max(times), "ms", PAGE_MS)


def _publishes(full: str, empty: str, scratch: Path, samples: int) -> Iterator[Row]:
    """Each sample is a new owner's block, through the client. The two registries take turns."""
    times: dict[str, list[float]] = {full: [], empty: []}
    for _ in range(samples + 1):
        owner = f"new{time.time_ns()}"
        workload = Shaped({"only": []}, owner.format)
        for url, taken in times.items():
            taken.append(1000 * _seconds(lambda: seed(workload, url, scratch)))  # noqa: B023
    large, small = times[full][1:], times[empty][1:]  # The first starts the gates' worker.
    yield Row("publish into the empty registry", median(small), max(small), "ms", None)
    yield Row("publish", median(large), max(large), "ms", round(PUBLISH_RATIO * median(small), 2))


def _memory(port: int) -> Row:
    """Of the process that listens on the port, with its workers."""
    [server] = [
        child
        for child in psutil.Process().children()
        if any(each.laddr.port == port for each in child.net_connections())
    ]
    resident = sum(each.memory_info().rss for each in [server, *server.children(True)]) / MIB
    return Row(
        "resident memory after all that, with workers", resident, resident, "MiB", MEMORY_MIB
    )


def measure(folder: Path, scratch: Path, *, quick: bool) -> Iterator[Row]:
    pins = seeded(folder, QUICK_ENTITIES if quick else ENTITIES)
    starts = [_start_up(folder) for _ in range(1 if quick else 5)]
    yield Row("start-up to a 200 from `/healthz`", median(starts), max(starts), "s", START_SECONDS)
    with serving(SCELLIS, folder) as port, serving(SCELLIS, scratch / "empty") as other:
        yield from _requests(url_of(port), pins, 2 if quick else 200)
        yield from _pages(url_of(port), pins, _deepest(folder, pins), 1 if quick else 50)
        yield from _publishes(url_of(port), url_of(other), scratch / "home", 1 if quick else 30)
        yield _memory(port)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.catalog", description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="seed here, or reuse what is here")
    parser.add_argument("--quick", action="store_true", help="check the answers, and no limit")
    options = parser.parse_args()
    print("| Work | Median | Worst | Limit |\n| --- | --- | --- | --- |")
    within = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch, "full")).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for row in measure(folder, Path(scratch), quick=options.quick):
            print(row, flush=True)
            within &= row.within_limit
    return 0 if within or options.quick else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
