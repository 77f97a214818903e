"""A workspace's cases as pytest items: `scellis.toml::user/ada/mish::forward[vulkan-f32-1-…]`."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from scellis.authoring.proving import Suite
from scellis.entities.errors import ScellisError
from scellis.entities.terminal import printable
from scellis.proofs.cases.picking import Pick
from scellis.proofs.catalogue import ListedCase
from scellis.proofs.receipts import Obligation
from scellis.runtime.devices import REFERENCE
from scellis.workspace import Workspace


class _Entry(NamedTuple):
    path: tuple[str, ...]  # the parts of its node id that are still to come
    suite: Suite
    obligation: Obligation
    case: ListedCase


class WorkspaceCases(pytest.File):
    def __init__(self, *, devices: Sequence[str], pick: Pick, **more: Any) -> None:
        super().__init__(**more)
        self._devices, self._pick = devices, pick
        self._suites: list[Suite] = []

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        try:
            entries = [each for device in self._devices for each in self._entries(device)]
        except ScellisError as error:
            raise self.CollectError(str(error)) from None
        return _nodes(self, entries)

    def teardown(self) -> None:
        for suite in self._suites:
            suite.close()

    def _entries(self, device: str) -> Iterator[_Entry]:
        """Where names would clash, a device's or a kernel's own goes in front."""
        suite = Workspace(self.path.parent, device=device).suite(pick=self._pick)
        suite.slots = self.config.option.scellis_slots
        self._suites.append(suite)
        seen: set[str] = set()
        for obligation in suite.due:
            if obligation.kind == "kernel" and device == REFERENCE:
                continue
            cases = suite.cases_of(obligation)
            front = [device] * (len(self._devices) > 1)
            if not seen.isdisjoint(names := [case.name for case in cases]):
                front.append(obligation.subject or "generated")
            seen.update(names)
            for case in cases:
                yield _Entry((*front, *case.name.split("::", 1)), suite, obligation, case)


class _Group(pytest.Collector):
    def __init__(self, *, entries: list[_Entry], **more: Any) -> None:
        super().__init__(**more)
        self._entries = entries

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        return _nodes(self, self._entries)


class _Case(pytest.Item):
    def __init__(self, *, entry: _Entry, **more: Any) -> None:
        super().__init__(**more)
        self._entry = entry
        self.extra_keyword_matches.add(entry.case.name)
        self.add_marker("device_generic" if entry.obligation.kind == "kernel" else "generic")

    def runtest(self) -> None:
        _, suite, obligation, case = self._entry
        (result,) = suite.run({obligation: [case]}).results
        if result.failure and result.outcome == "skipped":
            pytest.skip(printable(result.failure.message))
        if result.is_bad:
            folder = shlex.quote(
                os.path.relpath(self.path.parent, self.config.invocation_params.dir)
            )
            pytest.fail(printable("\n".join([*result.details, f"in: {folder}"])), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self._entry.case.name


def _nodes(
    parent: pytest.Collector, entries: list[_Entry]
) -> Iterator[pytest.Item | pytest.Collector]:
    groups = defaultdict(list)
    for entry in entries:
        if len(entry.path) == 1:
            yield _Case.from_parent(parent, name=entry.path[0], entry=entry)
        else:
            groups[entry.path[0]].append(entry._replace(path=entry.path[1:]))
    for name, group in groups.items():
        yield _Group.from_parent(parent, name=name, entries=group)
