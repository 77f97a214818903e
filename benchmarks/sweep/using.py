"""The commands of someone who depends on what is published."""

from typing import Any

from benchmarks.sweep.inputs import BULK
from benchmarks.sweep.trial import Trial


def sweep(trial: Trial) -> None:
    workload, total = trial.published.workload, trial.size + 1
    trial.workspace = trial.folder / "consumer"
    workload.write_consumer(trial.workspace)
    trial.time("lock", check=lambda got: _theirs(got["entities"], "id") == trial.size)
    trial.time("add", BULK, check=lambda got: _theirs(got["entities"], "id") == total)
    trial.time("sync", check=lambda got: got["size"] >= len(trial.published.bulk))
    _inspect(trial, total)
    _browse(trial)
    _fork(trial)
    trial.time("vendor", check=lambda got: got["vendored"] == total)
    _maintain(trial)


def _theirs(entries: list[dict[str, Any]], name: str) -> int:
    return sum(each[name].startswith("user/") for each in entries)


def _inspect(trial: Trial, total: int) -> None:
    workload, time = trial.published.workload, trial.time
    first, *_, last = map(workload.pin, workload.graph)
    time("tree", check=lambda got: _theirs(got["nodes"], "ref") == total)
    time("why", last, check=lambda got: {each[-1]["ref"] for each in got["chains"]} == {last})
    digest = trial.published.entities[first].digest
    time("info, a block", first, check=lambda got: got["digest"] == digest)
    time("info, an op", "softmax", check=lambda got: any(each["wins"] for each in got["kernels"]))
    time("audit", check=lambda got: got["entities"] > total and got["log_consulted"])
    sbom = ("--format", "cyclonedx")
    time("audit, as an SBOM", *sbom, check=lambda got: len(got["components"]) >= total)
    ops = set(map(workload.pin, workload.ops))
    time(
        "devices",
        check=lambda got: all(ops <= each["capabilities"].keys() for each in got["devices"][:-1]),
    )
    time(
        "doctor",
        check=lambda got: (
            {"store", "workspace", "registry"}
            <= {each["name"] for each in got["checks"] if each["state"] == "ok"}
        ),
    )
    wanted = [1 + workload.added_by(next(iter(workload.graph)))]
    time(
        "run, on NumPy",
        *(first, "-i", "x=[1]", "--device", "reference"),
        check=lambda got: got["outputs"]["out"]["data"] == wanted,
    )


def _browse(trial: Trial) -> None:
    workload = trial.published.workload
    *_, hub = workload.graph
    users = {workload.id(node) for node, used in workload.graph.items() if hub in used}
    trial.time("search", hub, check=lambda got: got["results"][0]["id"] == workload.id(hub))
    trial.time(
        "dependants",
        workload.id(hub),
        check=lambda got: got["results"] and all(each["id"] in users for each in got["results"]),
    )


def _fork(trial: Trial) -> None:
    def holds(content: bytes, forked: dict[str, Any]) -> bool:
        files = [trial.workspace / each for each in forked["files"]]
        found = content in [each.read_bytes() for each in files]
        for each in files:  # The later commands work on the published graph alone.
            each.unlink()
        return found

    workload, bulk = trial.published.workload, trial.published.bulk
    node = next(iter(workload.graph))
    body = workload.body(node)
    trial.time("fork, a block", workload.pin(node), "user/me/a", check=lambda got: holds(body, got))
    trial.time("fork, the large file", BULK, "user/me/b", check=lambda got: holds(bulk, got))


def _maintain(trial: Trial) -> None:
    published, time = trial.published, trial.time
    renewed = set(map(published.workload.id, published.renewed))
    time("outdated", check=lambda got: {each["id"] for each in got["outdated"]} == renewed)
    time(
        "upgrade",
        check=lambda got: (
            {each["id"] for each in got["entities"] if each["version"] == 2} >= renewed
        ),
    )
    time("remove", BULK, check=lambda got: _theirs(got["entities"], "id") == trial.size)
    with (trial.workspace / "scellis.toml").open("a") as config:
        config.write('\n[policy.allow]\nverified = ["clock"]\n')
    time("approve", check=lambda got: got["allow"] == {"verified": ["clock"]})
    time("store prune", check=lambda got: got["size"] >= len(published.bulk))
