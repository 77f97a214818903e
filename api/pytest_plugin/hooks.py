"""The pytest plugin once it is turned on: marks, fixtures, and the collection of workspaces."""

import os
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import scellis
from scellis import testing
from scellis.entities.errors import ScellisError
from scellis.entities.home import scellis_home
from scellis.entities.schema.signature import DType
from scellis.project.config import CONFIG_FILE
from scellis.proofs.cases.picking import DEVICE_VARIABLE, DTYPE_VARIABLE, Pick, parse_dtypes
from scellis.proofs.reports.reporting import describe_device
from scellis.proofs.slots import device_slot
from scellis.pytest_plugin.cases import WorkspaceCases
from scellis.pytest_plugin.kinds import KINDS, kind_of, lint
from scellis.runtime.devices import REFERENCE, Profile, choose_device, survey

_USUAL_DTYPES: tuple[DType, ...] = ("f32", "f16")


class _Chosen(NamedTuple):
    devices: dict[str, Profile | None]  # the best first; None is the oracle
    named: bool  # whether the user chose them
    pick: Pick


_CHOSEN = pytest.StashKey[_Chosen]()


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in KINDS.items():
        config.addinivalue_line("markers", f"{name}: the test {meaning}")
    config.addinivalue_line("markers", "dtypes(*names): the values of the test's `dtype`")
    option = config.option
    names = option.scellis_device or os.environ.get(DEVICE_VARIABLE, "").split()
    try:
        dtypes = parse_dtypes(option.scellis_dtype or [os.environ.get(DTYPE_VARIABLE, "")])
        profiles = [choose_device(name) for name in names] or [*survey().profiles, None]
    except ScellisError as error:
        raise pytest.UsageError(str(error)) from None
    devices = {each.name if each else REFERENCE: each for each in profiles}
    pick = Pick(dtypes=dtypes, slow=option.scellis_slow)
    config.stash[_CHOSEN] = _Chosen(devices, bool(names), pick)


def pytest_report_header(config: pytest.Config) -> list[str]:
    devices = config.stash[_CHOSEN].devices.values()
    return [f"scellis: {describe_device(each)}" for each in devices]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name != CONFIG_FILE:
        return None
    devices, named, pick = parent.config.stash[_CHOSEN]
    chosen = [*devices] if named else [*devices][:1]
    return WorkspaceCases.from_parent(parent, path=file_path, devices=chosen, pick=pick)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Both at once, since the dtypes depend on the device."""
    wanted = [name for name in ("device", "dtype") if _left_to_us(metafunc, name)]
    if not wanted:
        return
    chosen, test = metafunc.config.stash[_CHOSEN], metafunc.definition
    listed = test.get_closest_marker("dtypes")
    try:
        dtypes = parse_dtypes(listed.args) if listed else _USUAL_DTYPES
    except ScellisError as error:
        pytest.fail(f"{test.nodeid}: {error}", pytrace=False)
    rows = [
        {"device": name, "dtype": dtype}
        for name, profile in _devices_of(test).items()
        for dtype in dtypes
        if "dtype" not in wanted
        or (dtype in (chosen.pick.dtypes or dtypes) and (not profile or dtype in profile.dtypes))
    ]
    values = list(dict.fromkeys(tuple(row[name] for name in wanted) for row in rows))
    metafunc.parametrize(wanted, values, indirect=True, ids=["-".join(each) for each in values])


def _left_to_us(metafunc: pytest.Metafunc, name: str) -> bool:
    given = (mark.args[0] for mark in metafunc.definition.iter_markers("parametrize") if mark.args)
    own = (each.replace(",", " ").split() if isinstance(each, str) else each for each in given)
    return name in metafunc.fixturenames and not any(name in each for each in own)


def _devices_of(test: pytest.Item) -> dict[str, Profile | None]:
    devices = test.config.stash[_CHOSEN].devices
    mark = test.get_closest_marker("device_specific")
    if not (mark and mark.args and kind_of(test) == mark.name):
        return devices
    starts = tuple(f"{each}-" for each in mark.args)
    return {name: each for name, each in devices.items() if f"{name}-".startswith(starts)}


@pytest.hookimpl(tryfirst=True)  # The lint sees every test, whatever `-k` leaves.
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.scellis_lint and (faults := lint(items, config.getini("scellis_unmarked"))):
        raise pytest.UsageError("\n".join(faults))
    if kinds := {each.replace("-", "_") for each in config.option.scellis_kind or ()}:
        config.hook.pytest_deselected(items=[each for each in items if kind_of(each) not in kinds])
        items[:] = [each for each in items if kind_of(each) in kinds]


def pytest_runtest_setup(item: pytest.Item) -> None:
    if not _devices_of(item):
        pytest.skip("none of its devices is in use")


@pytest.fixture
def device(request: pytest.FixtureRequest) -> Iterator[str]:
    """The name of a device, which is the present one while the test runs."""
    config = request.config
    profile, slots = config.stash[_CHOSEN].devices[request.param], config.option.scellis_slots
    with device_slot(scellis_home(), profile, slots), scellis.device(request.param):
        yield request.param


@pytest.fixture
def dtype(request: pytest.FixtureRequest) -> Any:
    """A dtype of the test's `dtypes` mark that its device has."""
    return request.param


@pytest.fixture
def make_tensor(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """Makes arrays of the test's dtype for its device, seeded from the test's name."""
    params = getattr(getattr(request.node, "callspec", None), "params", {})
    return partial(
        testing.make_tensor,
        dtype=params.get("dtype", "f32"),
        device=request.config.stash[_CHOSEN].devices.get(params.get("device", "")),
        seed=np.random.default_rng(zlib.crc32(request.node.originalname.encode())),
    )
