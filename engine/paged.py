"""Verified reads of any part of a large file, after one pass over all of it.

That pass keeps the state of SHA-256 at each page's start. A page that is read later must lead from
its state to the next, so a file that changes after its check is still refused.
"""

from hashlib import sha256
from typing import Any, NamedTuple

from scellis.entities.blobs import Blob
from scellis.entities.errors import ScellisError

PAGE = 1 << 16


def page_states(blob: Blob) -> list[Any]:
    """The hash before each page, and after the last. It refuses a file of another digest."""
    running, states, place = sha256(), [sha256()], 0
    for data in blob.unverified():
        chunk = memoryview(data)
        while chunk:
            part = chunk[: PAGE - place % PAGE]
            running.update(part)
            chunk, place = chunk[len(part) :], place + len(part)
            if place % PAGE == 0:
                states.append(running.copy())
    if (found := f"sha256:{running.hexdigest()}") != blob.digest or place != blob.size:
        raise blob.refuse(found)
    return [*states, running] if place % PAGE else states


class PagedFile(NamedTuple):
    name: str
    blob: Blob
    states: list[Any]

    def read(self, offset: int, size: int) -> memoryview:
        first, end = offset // PAGE, -(-(offset + size) // PAGE)
        pages = self.blob.peek(first * PAGE, (end - first) * PAGE)
        running = self.states[first].copy()
        running.update(pages)
        if running.digest() != self.states[end].digest():
            message = f"{self.name} changed after it was verified"
            raise ScellisError.of("integrity", message, "load the entity again")
        return memoryview(pages)[offset - first * PAGE :][:size]
