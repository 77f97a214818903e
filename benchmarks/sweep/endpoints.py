"""Every endpoint, one request at a time over one connection."""

import json
import time
from contextlib import closing
from statistics import median
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
import urllib3

from benchmarks.processes import expect
from benchmarks.sweep.inputs import Library, own
from benchmarks.sweep.trial import Check, Trial
from scellis.entities.blobs import LARGE_BLOB
from scellis.entities.digests import digest_of
from scellis.registry.client.registries import Registries
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.protocol.ownership import KeyChange, ownership_in
from scellis.registry.protocol.routes import Route
from scellis.registry.protocol.run_messages import SAFETENSORS
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.yanks import Yank

SAMPLES = 5


class Client:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._pool = trial, urllib3.PoolManager(retries=False)

    def time(self, row: str, rest: str, check: Check, samples: int = SAMPLES, **sent: Any) -> None:
        """`rest` follows the fixed part of the row's path. The check gets JSON decoded."""
        method, path = row.partition(",")[0].split()
        url, times = self._trial.url + path.partition("{")[0] + rest, []
        for _ in range(samples):
            start = time.perf_counter()
            answer = self._pool.request(method, url, **sent)
            times.append(time.perf_counter() - start)
            is_json = answer.headers["content-type"] == "application/json"
            right = answer.status < 300 and check(answer.json() if is_json else answer.data)
            expect(bool(right), f"{row} answered {answer.status}: {answer.data[:1000]!r}")
        self._trial.seconds[row] = median(times)


def sweep(trial: Trial) -> None:
    client = Client(trial)
    for area in (_about, _catalog, _content, _closures, _runs, _writes):
        area(trial, client)


def _about(trial: Trial, client: Client) -> None:
    events = trial.published.events
    client.time("GET /healthz", "", lambda got: got["key"] == trial.published.registry)
    client.time("GET /openapi.json", "", lambda got: "/healthz" in got["paths"])
    client.time("GET /metrics", "", lambda got: f"scellis_log_events {events}.0".encode() in got)
    client.time("GET /v1/checkpoint", "", lambda got: int(got.split(b"\n")[1]) == events)


def _catalog(trial: Trial, client: Client) -> None:
    workload = trial.published.workload
    first, *_, hub = workload.graph
    digest = trial.published.entities[workload.pin(first)].digest
    users = {workload.id(node) for node, used in workload.graph.items() if hub in used}
    client.time(
        "GET /v1/entities/{ref}", workload.pin(first), lambda got: got["digest"] == digest, 1
    )
    client.time("GET /v1/examples/{ref}", "softmax", lambda got: "x" in got["inputs"])
    client.time("GET /v1/search", "?q=synthetic&limit=5", lambda got: len(got["results"]) == 5)
    client.time(
        "GET /v1/dependants/{ref}",
        workload.id(hub),
        lambda got: got["results"] and all(each["id"] in users for each in got["results"]),
    )


def _content(trial: Trial, client: Client) -> None:
    bulk, row = trial.published.bulk, "GET /v1/blobs/{digest}"
    digest, absent, middle = digest_of(bulk), digest_of(b"absent"), len(bulk) // 2
    client.time(f"{row}, the large file", digest, lambda got: got == bulk)
    ranged = {"Range": f"bytes={middle}-{middle + 1023}"}
    client.time(
        f"{row}, 1 KiB of it",
        digest,
        lambda got: got == bulk[middle : middle + 1024],
        headers=ranged,
    )
    batch = Data(str(trial.data)).storage.get("log/0")
    client.time("GET /v1/batches/{number}", "0", lambda got: got == batch)
    lacking = [absent] if len(bulk) >= LARGE_BLOB else [digest, absent]
    asked = {"digests": [digest, absent]}
    client.time("POST /v1/lacking", "", lambda got: got["digests"] == lacking, json=asked)


def _closures(trial: Trial, client: Client) -> None:
    workload, published = trial.published.workload, trial.published
    query = {"refs": list(map(workload.pin, workload.roots)), "files": True}
    bodies = [workload.body(node) for node in list(workload.graph)[:: 1 + trial.size // 20]]
    client.time(
        "POST /v1/closures", "", lambda got: all(each in got for each in bodies), json=query
    )
    client.time(
        "POST /v1/log", "", lambda got: b"bulk/data" in got, json={"size": published.events}
    )


def _runs(trial: Trial, client: Client) -> None:
    """The median leaves out the first request, which starts a worker and proves."""
    workload, samples = trial.published.workload, 1 if trial.quick else SAMPLES
    x = np.arange(trial.size * 100, dtype=np.float32)
    wanted, ref = x + workload.added_by("n00000"), workload.pin("n00000")
    client.time(
        "POST /v1/run, JSON",
        "",
        lambda got: got["outputs"]["out"]["data"] == wanted.tolist(),
        samples,
        body=json.dumps({"ref": ref, "inputs": {"x": x.tolist()}}).encode(),
    )
    client.time(
        "POST /v1/run, safetensors",
        f"?ref={ref}",
        lambda got: np.array_equal(safetensors.numpy.load(got)["out"], wanted),
        samples,
        body=safetensors.numpy.save({"x": x}),
        headers={"Content-Type": SAFETENSORS},
    )


def _writes(trial: Trial, client: Client) -> None:
    """A Pack goes through the Python client, which signs the request and verifies the log."""
    published, library = trial.published, Library(own(trial.size, trial.seed, "me"))
    pack = library.pack("me/all", [library.add(node) for node in reversed(library.workload.graph)])
    with closing(Registries({"default": Route(trial.url)}, trial.folder / "home")) as registries:
        start = time.perf_counter()
        expect(registries.publish(pack).tiers.keys() == pack.entities.keys(), "a Pack is not whole")
        trial.seconds["POST /v1/packs"] = time.perf_counter() - start
    client.time("GET /v1/packs/{pack}", "me/all@1", lambda got: not got["pending"])
    with closing(open_log(trial.data)) as log:
        seen, owner = log.view().size, ownership_in(log.view(), "me")
    assert owner
    requests = {
        "POST /v1/keys": KeyChange(
            published.registry, "me", owner.position, (published.key.public,)
        ),
        "POST /v1/yanks": Yank(published.registry, seen, "me/all@1", undo=False, reason=""),
    }
    for row, request in requests.items():
        body = msgspec.json.encode(sign_request(request, library.key))
        client.time(row, "", lambda got: got == {}, 1, body=body)
