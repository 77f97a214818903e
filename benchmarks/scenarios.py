"""What is timed. Each function starts from new folders, and checks every result that it times."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import rtoml

from benchmarks.processes import Scellis, expect, serving, url_of
from benchmarks.report import SCELLIS, TYPER
from benchmarks.workload import Workload
from scellis.entities.digests import digest_of
from scellis.packs.store import Store

Times = Iterator[tuple[str, str, float]]  # each tool, scenario and seconds

INPUT = [0.0, 0.5, -3.0, 8.0]
CHECKS_A_RUN = 3  # They are short, so a stray delay weighs more.
OWNER = "author"
BARE_COMMAND = """
import typer

def lock(check: bool = False):
    print(check)

typer.run(lock)
"""


class Setting(NamedTuple):
    scellis: Scellis  # whose registry holds the whole workload
    workload: Workload
    digests: dict[str, str]  # as published, by id
    base: Path  # an empty folder


def fetch(setting: Setting) -> Times:
    scellis, workload, _, base = setting
    yield SCELLIS, "cold_lock", _lock(setting)
    home = base / "sync-home"
    yield SCELLIS, "cold_sync", scellis.time(base / "consumer", home, "sync", "--locked")[0]
    with closing(Store(home)) as store:
        lacking = store.unusable([digest_of(workload.body(node)) for node in workload.graph])
    expect(not lacking, "sync left a body out")


def check(setting: Setting) -> Times:
    """`lock --check`, by turns with a typer command that does nothing."""
    scellis, _, digests, base = setting
    _lock(setting)
    (bare := base / "bare.py").write_text(BARE_COMMAND)
    for _turn in range(CHECKS_A_RUN):
        seconds, report = scellis.time(base / "consumer", base / "home", "lock", "--check")
        checked = {entry["id"]: entry["digest"] for entry in report["entities"]}
        expect(digests.items() <= checked.items(), "the check left an entity out")
        yield SCELLIS, "noop_lock", seconds
        seconds, printed = scellis.time_python(bare, "--check")
        expect(printed == "True\n", "the bare command didn't take its option")
        yield TYPER, "noop_lock", seconds


def use(setting: Setting) -> Times:
    """Lock again with a full store, and run a root."""
    scellis, workload, _, base = setting
    _lock(setting)
    yield SCELLIS, "warm_lock", _lock(setting)
    scellis.time(base / "consumer", base / "home", "sync", "--locked")
    root = workload.roots[0]
    command = ["run", workload.pin(root), "-i", f"x={INPUT}", "--locked", "--offline"]
    wanted = [value + workload.added_by(root) for value in INPUT]
    for scenario in ("first_run", "warm_run"):
        seconds, answer = scellis.time(base / "consumer", base / "home", *command)
        expect(answer["outputs"]["out"]["data"] == wanted, f"{scenario} gave a wrong result")
        yield SCELLIS, scenario, seconds


def author(setting: Setting) -> Times:
    """Lock the graph as one's own entities, and again after an edit."""
    scellis, folder, home = setting.scellis, setting.base / "author", setting.base / "home"
    workload = _authored(setting, folder)
    yield SCELLIS, "own_first_lock", scellis.time(folder, home, "lock")[0]
    before = locked(folder)
    expect(before.keys() == set(map(workload.id, workload.graph)), "the lock left an entity out")

    chain = workload.chain(workload.roots[0])
    (folder / "entities" / f"{chain[-1]}.js").write_bytes(b"// edited\n" + workload.body(chain[-1]))
    yield SCELLIS, "own_edit_lock", scellis.time(folder, home, "lock")[0]
    after = locked(folder)
    moved = all(after[each] != before[each] for each in map(workload.id, chain))
    expect(moved, "an edit didn't reach the digests of its callers")


def publish(setting: Setting) -> Times:
    """Publish the graph as one Pack, into an empty registry."""
    program, folder, home = setting.scellis.program, setting.base / "author", setting.base / "own"
    workload = _authored(setting, folder)
    with serving(program, setting.base / "registry") as port:
        scellis = Scellis(program, url_of(port))
        scellis.time(folder, home, "lock")
        scellis.time(folder, home, "key", "new", OWNER)
        yield SCELLIS, "publish", scellis.time(folder, home, "publish")[0]
        _lock(Setting(scellis, workload, locked(folder), setting.base))


def locked(folder: Path) -> dict[str, str]:
    entries = rtoml.load(folder / "scellis.lock")["entity"]
    return {entry["id"]: entry["digest"] for entry in entries if entry["source"] != "core"}


def _lock(setting: Setting) -> float:
    """The seconds to lock a workspace that has no lock and requires the roots."""
    scellis, workload, digests, base = setting
    if not (folder := base / "consumer").exists():
        workload.write_consumer(folder)
    (folder / "scellis.lock").unlink(missing_ok=True)
    seconds, _ = scellis.time(folder, base / "home", "lock")
    expect(locked(folder) == digests, "the lock doesn't pin exactly what was published")
    return seconds


def _authored(setting: Setting, folder: Path) -> Workload:
    workload = Workload(setting.workload.graph, lambda _: OWNER)
    workload.write_author(folder, OWNER)
    return workload
