"""The gates on the server's side: the same function, in a worker that can be ended.

Parsing a large reference takes long and holds the interpreter, so in the server's own process it
would hold up every read.
"""

import queue
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from scellis.entities.blobs import LARGE_BLOB, Blob
from scellis.entities.entity import source_name
from scellis.entities.errors import Problem, ScellisError
from scellis.entities.limits import MIB
from scellis.packs.gates_lockfile import Find
from scellis.packs.pack import Pack
from scellis.registry.ledger.refusals import BusyError
from scellis.runtime.workers.process import Worker

WORKERS = 4
WAIT_SECONDS = 120  # for a free worker
BASE_SECONDS, SECONDS_PER_ENTITY, SECONDS_PER_MIB = 20, 0.01, 60  # the last is of code
MOST_SECONDS = 300
MEMORY = 2048 * MIB
SENT_BYTES = 32 * MIB  # of small files; the worker asks for the others piece by piece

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
    seconds, sender = _seconds(pack), _Sender(pack)
    with _free_worker() as worker:
        try:
            problems = worker.call(
                "gates",
                (msgspec.json.encode(pack.envelope), receipts, documents | files),
                seconds=seconds,
                memory=MEMORY,
                callbacks={
                    "find": lookup,
                    "size": sender.size,
                    "peek": sender.peek,
                    "start": sender.start,
                    "piece": sender.piece,
                },
            )
        except ScellisError as error:
            if error.code == "integrity" and sender.last:
                sender.last.verify()  # Only here is it known whose fault that is.
            if error.code != "limit":
                raise
            message = f"the registry's check of {pack.manifest.pin!r:.200}: "
            hint = "split the Pack, or shorten its largest reference, kernel or body"
            raise ScellisError.of("limit", message + error.problems[0].message, hint) from None
    return msgspec.convert(problems, list[Problem])


class _Sender:
    """Gives the worker a file in pieces. The worker verifies it."""

    def __init__(self, pack: Pack) -> None:
        self._pack = pack
        self._readings: list[Iterator[bytes]] = []
        self.last: Blob | None = None

    def size(self, digest: str) -> int:
        return self._pack.open(digest).size

    def peek(self, place: tuple[str, int, int]) -> bytes:
        digest, offset, size = place
        return self._pack.open(digest).peek(offset, size)

    def start(self, digest: str) -> int:
        self.last = self._pack.open(digest)
        self._readings.append(iter(self.last.unverified()))
        return len(self._readings) - 1

    def piece(self, reading: int) -> bytes:
        return next(self._readings[reading], b"")


def _first_files(pack: Pack) -> Iterator[tuple[str, bytes]]:
    size = 0
    for blob in map(pack.open, pack.file_names):
        if blob.size < LARGE_BLOB and size + blob.size <= SENT_BYTES:
            size += blob.size
            yield blob.digest, blob.read()


def _seconds(pack: Pack) -> float:
    sizes = {digest: pack.open(digest).size for digest in pack.file_names}
    if sum(sizes.values()) > SENT_BYTES:
        return MOST_SECONDS
    size = 0
    for entity in pack.entities.values():
        source = entity.files.get(source_name(entity.record) or "", "")
        size += len(entity.document) + sizes.get(source, 0)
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
