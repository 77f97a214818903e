"""The gates on the server's side: the same function, in a worker that can be ended.

Parsing a large reference takes long and holds the interpreter, so in the server's own process it
would hold up every read.
"""

import queue
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from scellis.entities.entity import source_name
from scellis.entities.errors import Problem, ScellisError
from scellis.entities.limits import MIB, PACK_BYTES
from scellis.packs.gates_lockfile import Find
from scellis.packs.pack import Pack
from scellis.registry.ledger.refusals import BusyError
from scellis.runtime.process import Worker

WORKERS = 4
WAIT_SECONDS = 120  # for a free worker
BASE_SECONDS, SECONDS_PER_ENTITY, SECONDS_PER_MIB = 20, 0.01, 60  # the last is of code
MOST_SECONDS = 300
MEMORY = 2048 * MIB
SENT_BYTES = 32 * MIB  # The worker asks for further files one by one.

# The worker that was used last goes first, so a second one starts only under load.
_idle: queue.LifoQueue[Worker] = queue.LifoQueue()
for _ in range(WORKERS):
    _idle.put(Worker("scellis.packs.gates_worker"))


def checked(pack: Pack, find: Find) -> list[Problem]:
    """`gate_problems`, or a `limit` refusal."""

    def lookup(pin: str) -> object:
        found = find(pin)
        return found and (found.entity.digest, found.entity.document, found.origin, found.pack)

    files = dict(_first_files(pack))
    documents = {entity.digest: entity.document for entity in pack.entities.values()}
    receipts = msgspec.json.encode(pack.receipts)
    seconds = _seconds(pack, files)
    with _free_worker() as worker:
        try:
            problems = worker.call(
                "gates",
                (msgspec.json.encode(pack.envelope), receipts, documents | files),
                seconds=seconds,
                memory=MEMORY + 2 * PACK_BYTES * (len(files) < len(pack.file_names)),
                callbacks={"read": pack.read, "find": lookup},
            )
        except ScellisError as error:
            if error.code != "limit":
                raise
            message = f"the registry's check of {pack.manifest.pin!r:.200}: "
            hint = "split the Pack, or shorten its largest reference, kernel or body"
            raise ScellisError.of("limit", message + error.problems[0].message, hint) from None
    return msgspec.convert(problems, list[Problem])


def _first_files(pack: Pack) -> Iterator[tuple[str, bytes]]:
    size = 0
    for digest in pack.file_names:
        if (size := size + len(data := pack.read(digest))) > SENT_BYTES:
            return
        yield digest, data


def _seconds(pack: Pack, files: dict[str, bytes]) -> float:
    if len(files) < len(pack.file_names):
        return MOST_SECONDS
    size = 0
    for entity in pack.entities.values():
        source = entity.files.get(source_name(entity.record) or "", "")
        size += len(entity.document) + len(files.get(source, b""))
    earned = SECONDS_PER_ENTITY * len(pack.entities) + SECONDS_PER_MIB * size / MIB
    return min(round(BASE_SECONDS + earned, 1), MOST_SECONDS)


@contextmanager
def _free_worker() -> Iterator[Worker]:
    try:
        worker = _idle.get(timeout=WAIT_SECONDS)
    except queue.Empty:
        message = f"the registry checks at most {WORKERS} Packs at a time"
        raise BusyError.of("limit", message, "publish again later") from None
    try:
        yield worker
    finally:
        _idle.put(worker)
