"""What a test says of its need for a device, and the lint that makes it say so."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import pytest

KINDS = {
    "generic": "needs no device",
    "device_generic": "runs on every device",
    "device_specific": "runs on the devices whose names start as its arguments do",
}


def kind_of(item: pytest.Item) -> str | None:
    """The nearest mark counts, so a test can differ from its class or module."""
    return next((mark.name for mark in item.iter_markers() if mark.name in KINDS), None)


def lint(items: Sequence[pytest.Item], allowed: Sequence[str]) -> list[str]:
    faults = (
        f"{test}: {fault}"
        for item in items
        for test in [item.nodeid.partition("[")[0]]
        for fault in _faults(item, any(fnmatchcase(test, each) for each in allowed))
    )
    return list(dict.fromkeys(faults))


def _faults(item: pytest.Item, may_be_unmarked: bool) -> Iterator[str]:
    kind = kind_of(item)
    if kind is None and not may_be_unmarked:
        yield f"mark it as one of {', '.join(KINDS)}, or list it under scellis_unmarked"
    if len({mark.name for mark in item.own_markers} & KINDS.keys()) > 1:
        yield "it has several kinds; keep one"
    if kind == "generic" and "device" in getattr(item, "fixturenames", ()):
        yield "it takes a device, so it is not generic"
