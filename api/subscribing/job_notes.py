"""The jobs that a subscriber has begun on this machine, kept so that a crash doesn't lose them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from scellis.entities.errors import ScellisError
from scellis.entities.files import replacing
from scellis.registry.protocol.relay import Job

FOLDER = "relay/v1"


class JobNotes:
    """For each job, how often its proofs were started and didn't come to an end."""

    def __init__(self, path: Path) -> None:
        self._path, self._crashes = path, dict[str, int]()
        with suppress(FileNotFoundError, ValueError):
            self._crashes = msgspec.json.decode(path.read_bytes(), type=dict[str, int])

    def __bool__(self) -> bool:
        return bool(self._crashes)

    def __contains__(self, job: Job) -> bool:
        return _name(job) in self._crashes

    def crashes(self, job: Job) -> int:
        return self._crashes.get(_name(job), 0)

    def note(self, job: Job, crashes: int = 0) -> None:
        self._save(self._crashes | {_name(job): crashes})

    def drop(self, job: Job) -> None:
        self._save({name: count for name, count in self._crashes.items() if name != _name(job)})

    def keep_only(self, jobs: Collection[Job]) -> None:
        names = set(map(_name, jobs))
        self._save({name: count for name, count in self._crashes.items() if name in names})

    def keep_to(self, device: str, *, chosen: bool) -> None:
        """Refuse another adapter than last time, unless the user has `chosen` it by name."""
        path = self._path.with_suffix(".device")
        last = path.read_text("latin-1") if path.exists() else None
        if last not in (None, device) and not chosen:
            message = f"this subscriber proves on {last}, but the best adapter now is {device}"
            raise ScellisError.of("failed", message, f"mend its driver, or pass --device {device}")
        if last != device:
            with replacing(path) as stream:
                stream.write(device.encode())

    def _save(self, crashes: dict[str, int]) -> None:
        if crashes != self._crashes:
            with replacing(self._path) as stream:
                stream.write(msgspec.json.encode(crashes))
            self._crashes = crashes


@contextmanager
def job_notes(home: Path, url: str, subscriber: str) -> Iterator[JobNotes]:
    """One process has them at a time, so a job that is noted here is nobody else's."""
    path = home / FOLDER / sha256(f"{url} {subscriber}".encode()).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        message = f"another `scellis relay work` is running for {subscriber} in {home}"
        raise ScellisError.of("conflict", message, "give each its own SCELLIS_HOME") from None
    with held:
        yield JobNotes(path)


def _name(job: Job) -> str:
    return f"{job.id} {job.vouched.attempt}"
