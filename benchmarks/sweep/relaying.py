"""The relay's commands and endpoints, on a candidate of blocks. Proofs have their own rows."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from benchmarks.processes import expect
from benchmarks.sweep.endpoints import Client
from benchmarks.sweep.inputs import Library, own
from benchmarks.sweep.trial import Trial
from scellis.entities.digests import digest_of
from scellis.packs.archive import read_pack
from scellis.packs.keys import Key, load_key
from scellis.registry.client.registries import Registries
from scellis.registry.client.relay_link import RelayLink
from scellis.registry.ledger.data import Data
from scellis.registry.pages.dashboard import COLUMNS, ROWS
from scellis.registry.protocol.relay import (
    FAILURES,
    MESSAGE_LENGTH,
    Failure,
    JobQuery,
    Reported,
    Subject,
)
from scellis.registry.protocol.routes import Route
from scellis.registry.relay import entries
from scellis.registry.relay.operating import operating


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
    _dashboard(trial)


def _endpoints(trial: Trial, key: Key) -> str:
    """Through the Python client, which signs each request. It gives the job's id."""

    def timed(row: str, is_right: Callable[[], object]) -> None:
        start = time.perf_counter()
        expect(bool(is_right()), f"{row} gave a wrong answer")
        trial.seconds[row] = time.perf_counter() - start

    home, library = trial.folder / "home", Library(own(trial.size, trial.seed, "me"))
    blocks = [library.add(node) for node in reversed(library.workload.graph)]
    pack, query = library.pack("me/all", blocks), JobQuery(subscriber="lab", state="dispatched")
    with (
        closing(Registries({"default": Route(trial.url)}, home)) as registries,
        tempfile.TemporaryFile() as archive,
    ):
        registries.publish(library.pack("me/first", blocks[:1]))  # which claims the owner
        link = RelayLink(registries.link("me", "the sweep"))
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


def _dashboard(trial: Trial) -> None:
    """At its worst: a full page on which every job has the most failures, all different."""
    names = [f"lab{number}" for number in range(COLUMNS)]
    with operating(Data(str(trial.data))) as operator:
        for name in names:
            operator.subscribe(name, identity=trial.published.key.public, owners=["you"], level=3)
        for number in range(trial.size):
            reported = trial.size - number <= (1 if trial.quick else ROWS)
            for entry in _round(number, names, reported=reported):
                operator.relay.journal.append(lambda _, entry=entry: entry)
    client = Client(trial)
    client.time("GET /relay, all failed", "", lambda got: b"scellis prove user/you/op" in got)
    client.time("GET /relay, no match", "?owner=nobody", lambda got: b"No results" in got)


def _round(number: int, names: list[str], *, reported: bool) -> Iterator[entries.Entry]:
    """A candidate's entries in the journal."""
    now, subject = time.time(), Subject("you/ops@1", digest_of(b"%d" % number), True)
    jobs = [entries.Assignment(f"{number}-{name}", name, 3) for name in names]
    yield entries.Dispatched(now, subject, tuple(jobs))
    for each in jobs if reported else ():
        cases = (f"user/you/op::forward[{each.job}-{case}]" for case in range(FAILURES))
        failures = (Failure("user/you/op@1", "mismatch", "x" * MESSAGE_LENGTH, c) for c in cases)
        result = Reported("failed", "vulkan-some-card-0a1b", failures=tuple(failures))
        yield entries.Started(now + 1, each.job, "")
        yield entries.Completed(now + 2, each.job, "", result)
