"""The commands of someone who writes and releases entities."""

from benchmarks.sweep.inputs import ROWS_EACH, Mixed, own, points
from benchmarks.sweep.trial import Trial

OPS = 2  # A proof's time belongs to the op, and not to the size of the workspace.


def sweep(trial: Trial) -> None:
    workload, time = own(trial.size, trial.seed, "me", OPS), trial.time
    time("init", "started", "--name", "me/started", check=lambda got: got["pin"] == "me/started@1")
    trial.workspace = trial.folder / "author"
    workload.write_author(trial.workspace, "me")
    pins = set(map(workload.pin, workload.graph))
    time("check, first", check=lambda got: set(got["entities"]) == pins)
    time("check, again", check=lambda got: set(got["entities"]) == pins)
    time("schema", check=lambda got: "$schema" in got)
    time("new", "recipe", "fit", check=lambda got: got["pin"] == "user/me/fit@1")
    _train(trial)
    _release(trial, workload, pins)
    _use_pack_file(trial, workload)


def _train(trial: Trial) -> None:
    """Ten epochs over a row for every fourth entity. The test split then grows large."""
    entities, device = trial.workspace / "entities", ("--device", "reference")
    for split in ("train", "test"):
        rows = points(32 + trial.size // 4, trial.seed)
        (entities / f"fit_dataset_{split}.safetensors").write_bytes(rows)
    trial.time("train", "user/me/fit", *device, check=lambda got: got["metrics"]["accuracy"] > 0.9)
    large = points(trial.size * ROWS_EACH, trial.seed)
    (entities / "fit_dataset_test.safetensors").write_bytes(large)


def _release(trial: Trial, workload: Mixed, pins: set[str]) -> None:
    time = trial.time
    trial.prepare("key", "new", "me")
    trial.prepare("lock")
    for row in ("prove, first", "prove, again"):
        time(row, check=lambda got: len(got["results"]) >= len(workload.ops))
    time("pack", "-o", "../my.pack", check=lambda got: pins < set(got["entities"]))
    time("publish", check=lambda got: got["created"] and pins < got["tiers"].keys())
    time("yank", "me/blocks@1", check=lambda got: all(got["entities"][pin] for pin in pins))
    trial.prepare("yank", "me/blocks@1", "--undo")
    *_, hub = workload.graph
    (trial.workspace / "entities" / f"{hub}.ref").write_text("out = x - 1\n")
    changed = {hub}
    for node in reversed(workload.graph):
        changed |= {node} if changed.intersection(workload.graph[node]) else set()
    names = {"me/blocks", *map(workload.id, changed)}
    time("bump", check=lambda got: {each["name"] for each in got["bumped"]} == names)


def _use_pack_file(trial: Trial, workload: Mixed) -> None:
    trial.prepare("init", "../user", "--name", "you/user")
    trial.workspace = trial.folder / "user"
    first = workload.pin(next(iter(workload.graph)))
    trial.time("add, a Pack file", "../my.pack", check=lambda got: got["changed"])
    trial.time("info, from a Pack file", first, check=lambda got: got["source"] == "file")
