"""The relay's commands and endpoints, on a candidate of blocks. Proofs have their own rows."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing

from benchmarks.processes import expect
from benchmarks.sweep.inputs import Library, own
from benchmarks.sweep.trial import Trial
from scellis.packs.archive import read_pack
from scellis.packs.keys import Key, load_key
from scellis.registry.client.registries import Registries
from scellis.registry.client.relay_link import RelayLink
from scellis.registry.protocol.relay import JobQuery
from scellis.registry.protocol.routes import Route


def sweep(trial: Trial) -> None:
    time, data = trial.time, ("--data", trial.data)
    key = trial.prepare("key", "new", "lab")["key"]
    follow = ("lab", "--identity", key, "--owner", "me", "--level", 4)
    time("registry subscribe", *follow, *data, check=lambda got: got["identity"] == key)
    time("registry subscribers", *data, check=lambda got: len(got["subscribers"]) == 1)
    job = _endpoints(trial, load_key(trial.folder / "home", "lab"))
    time("registry rerun", job, *data, check=lambda got: got["vouched"]["attempt"] == 2)
    time("relay work", "lab", "--once", check=lambda got: got["checks"][0]["status"] == "passed")
    time("relay status", "me/all", check=lambda got: got["checks"][0]["status"] == "passed")
    time("registry unsubscribe", "lab", *data, check=lambda got: got["name"] == "lab")


def _endpoints(trial: Trial, key: Key) -> str:
    """Through the Python client, which signs each request. It gives the job's id."""

    def timed(row: str, is_right: Callable[[], object]) -> None:
        start = time.perf_counter()
        expect(bool(is_right()), f"{row} gave a wrong answer")
        trial.seconds[row] = time.perf_counter() - start

    home, library = trial.folder / "home", Library(own(trial.size, trial.seed, "me"))
    entities = [library.add(node) for node in reversed(library.workload.graph)]
    pack, query = library.pack("me/all", entities), JobQuery(subscriber="lab", state="dispatched")
    with (
        closing(Registries({"default": Route(trial.url)}, home)) as registries,
        tempfile.TemporaryFile() as archive,
    ):
        registries.publish(library.pack("me/first", entities[:1]))  # which claims the owner
        link = RelayLink(*registries.link("me", "the sweep"))
        timed("POST /v1/relay/candidates", lambda: link.send_candidate(pack, home).created)
        timed("GET /v1/relay/jobs", lambda: len(link.jobs(query)) == 2)
        job = link.jobs(query)[0]
        timed(
            "POST /v1/relay/reports", lambda: link.report(job, key, "in_progress").vouched.started
        )

        def downloaded() -> bool:
            link.download(job, key, archive)
            return read_pack(archive).digest == pack.digest

        timed("POST /v1/relay/archives", downloaded)
    return job.id
