"""What is timed. Each function starts from new folders, and checks every result that it times."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import rtoml

from benchmarks.processes import Scellis, expect
from benchmarks.workload import Graph, Workload
from scellis.entities.digests import digest_of
from scellis.packs.store import Store

Times = Iterator[tuple[str, float]]

INPUT = [0.0, 0.5, -3.0, 8.0]


def consume(scellis: Scellis, workload: Workload, digests: dict[str, str], base: Path) -> Times:
    """Lock, sync and run against a registry that holds the whole workload."""
    folder, lock_home, sync_home = base / "consumer", base / "lock-home", base / "sync-home"
    workload.write_consumer(folder)
    for scenario in ("cold_lock", "warm_lock"):
        (folder / "scellis.lock").unlink(missing_ok=True)
        yield scenario, scellis.time(folder, lock_home, "lock")[0]
        expect(locked(folder) == digests, f"{scenario} didn't pin exactly what was published")
    yield "noop_lock", scellis.time(folder, lock_home, "lock", "--check", "--offline")[0]

    yield "cold_sync", scellis.time(folder, sync_home, "sync", "--locked")[0]
    with closing(Store(sync_home)) as store:
        for body in map(workload.body, workload.graph):
            expect(store.read(digest_of(body)) == body, "sync left a body out")

    root = workload.roots[0]
    command = ["run", workload.pin(root), "-i", f"x={INPUT}", "--locked", "--offline"]
    wanted = [value + workload.added_by(root) for value in INPUT]
    for scenario in ("first_run", "warm_run"):
        seconds, answer = scellis.time(folder, sync_home, *command)
        expect(answer["outputs"]["out"]["data"] == wanted, f"{scenario} gave a wrong result")
        yield scenario, seconds


def author(scellis: Scellis, graph: Graph, owner: str, base: Path) -> Times:
    """Lock the graph as one's own entities, edit one, and publish all as one Pack."""
    folder, home = base / "author", base / "author-home"
    workload = Workload(graph, lambda _: owner)
    workload.write_author(folder, owner)
    yield "own_first_lock", scellis.time(folder, home, "lock")[0]
    before = locked(folder)
    expect(before.keys() == set(map(workload.id, graph)), "the first lock left an entity out")

    chain = workload.chain(workload.roots[0])
    (folder / "entities" / f"{chain[-1]}.js").write_bytes(b"// edited\n" + workload.body(chain[-1]))
    yield "own_edit_lock", scellis.time(folder, home, "lock")[0]
    after = locked(folder)
    moved = all(after[each] != before[each] for each in map(workload.id, chain))
    expect(moved, "an edit didn't reach the digests of its callers")

    scellis.time(folder, home, "key", "new", owner)
    yield "publish", scellis.time(folder, home, "publish")[0]
    workload.write_consumer(base / "reader")
    scellis.time(base / "reader", base / "reader-home", "lock")
    expect(locked(base / "reader") == after, "the registry doesn't hold what was published")


def locked(folder: Path) -> dict[str, str]:
    entries = rtoml.load(folder / "scellis.lock")["entity"]
    return {entry["id"]: entry["digest"] for entry in entries if entry["source"] != "core"}
