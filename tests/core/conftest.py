import os
from functools import cache

import pytest

import scellis


@pytest.fixture(scope="session")
def workspace(adapter, tmp_path_factory):
    """Its home serves every test and every pytest worker, so that each proof runs once."""
    folder = tmp_path_factory.mktemp("core")
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "core-home"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(home))
        workspace = scellis.Workspace(folder, device="webgpu", offline=True)
    with workspace:
        yield workspace


@pytest.fixture(scope="session")
def on_device(workspace):
    """Runs a core op, and fails unless a kernel did."""
    load = cache(workspace.load)

    def run(op, *inputs, **attrs):
        names = (port.name for port in load(op).record.inputs)
        given = {name: each for name, each in zip(names, inputs, strict=False) if each is not None}
        result = load(op).execute(given, attrs)
        outputs = list(result.outputs.values())
        if all(each.size for each in (*given.values(), *outputs)):  # No kernel gets an empty one.
            assert [call.kernel for call in result.calls] == ["generated"], result.notes
        return outputs

    return run
