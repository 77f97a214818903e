"""Memory that a worker and its supervisor share, through which large arrays pass in pieces.

It has no name, so it ends with the two processes and doesn't count against /dev/shm. A receiver
copies each piece out, so nothing that it keeps can be changed by the other side.
"""

import mmap
import os
import sys
from contextlib import suppress

from scellis.entities.limits import MIB

VARIABLE = "SCELLIS_WINDOW"  # tells a worker the descriptor
SLOTS, SLOT_BYTES = 4, MIB  # One side fills a slot while the other empties an earlier one.


def new_window() -> int | None:
    """A descriptor, or None where the system has no memfd or forbids it."""
    if sys.platform != "linux" or not hasattr(os, "memfd_create"):
        return None
    import fcntl

    with suppress(OSError):
        descriptor = os.memfd_create("scellis", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            os.ftruncate(descriptor, SLOTS * SLOT_BYTES)
            # A worker that could shrink it would end its supervisor with SIGBUS.
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            return descriptor
        except OSError:
            os.close(descriptor)
    return None


def slots_of(descriptor: int | None) -> list[memoryview]:
    """Map a window, and close its descriptor."""
    if descriptor is None:
        return []
    try:
        whole = memoryview(mmap.mmap(descriptor, SLOTS * SLOT_BYTES))
    finally:
        os.close(descriptor)
    return [whole[at : at + SLOT_BYTES] for at in range(0, len(whole), SLOT_BYTES)]
