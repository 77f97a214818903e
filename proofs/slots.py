"""Slots that let parallel jobs share a device. Each is a file lock, so it ends with its holder."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scellis.entities.errors import ScellisError
from scellis.entities.progress import task
from scellis.runtime.devices import Profile

_POLL_SECONDS = 0.05


@contextmanager
def device_slot(
    home: Path, device: Profile | None, slots: int | None, seconds: float | None = None
) -> Iterator[None]:
    """Hold one of the device's `slots`, waiting up to `seconds` for it. None means no bound."""
    if device is None or slots is None or slots < 1:
        yield
        return
    from filelock import FileLock, Timeout

    folder = Path(os.environ.get("SCELLIS_SLOTS_DIR") or home / "slots")
    folder.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()

    def free_slot() -> FileLock | None:
        for number in range(slots):
            lock = FileLock(folder / f"{device.key}.{number}.lock", mode=0o666)
            with suppress(Timeout):
                lock.acquire(blocking=False)
                return lock
        return None

    with task(f"Waiting for {device.name}"):
        while (held := free_slot()) is None:
            if seconds is not None and time.monotonic() - started > seconds:
                message = f"no slot of {device.name} came free in {seconds:g} s"
                raise ScellisError.of("limit", message, "raise --slots or --timeout")
            time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        held.release()
