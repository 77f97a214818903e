"""Slots that let parallel jobs share a device. Each is a file lock, so it ends with its holder."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from scellis.entities.errors import ScellisError
from scellis.entities.progress import task
from scellis.runtime.devices import Profile

_POLL_SECONDS = 0.05
_MOST_WORKERS = 8  # Each holds a device and some hundred MiB.


def useful_workers() -> int:
    """One for each core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


@contextmanager
def device_slot(
    home: Path,
    device: Profile | None,
    slots: int | None,
    seconds: float | None = None,
    *,
    wanted: int = 1,
) -> Iterator[int]:
    """Hold one of the device's `slots`, waiting up to `seconds` for it. None means no bound.

    Of those that are free at that moment it takes up to `wanted`, and gives their number.
    """
    if device is None or slots is None or slots < 1:
        yield wanted
        return
    from filelock import FileLock, Timeout

    folder = Path(os.environ.get("SCELLIS_SLOTS_DIR") or home / "slots")
    folder.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()

    def take_free(held: ExitStack) -> int:
        taken = 0
        for number in range(slots):
            lock = FileLock(folder / f"{device.key}.{number}.lock", mode=0o666)
            with suppress(Timeout):
                held.enter_context(lock.acquire(blocking=False))
                if (taken := taken + 1) == wanted:
                    break
        return taken

    with ExitStack() as held:
        with task(f"Waiting for {device.name}"):
            while not (taken := take_free(held)):
                if seconds is not None and time.monotonic() - started > seconds:
                    message = f"no slot of {device.name} came free in {seconds:g} s"
                    raise ScellisError.of("limit", message, "raise --slots or --timeout")
                time.sleep(_POLL_SECONDS)
        yield taken
