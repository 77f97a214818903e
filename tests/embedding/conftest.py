import pytest

import scellis

from support.authoring import FIXTURES, copy_of


@pytest.fixture(scope="session")
def service(adapter, tmp_path_factory):
    """A locked, offline workspace on the device, whose files are read-only."""
    base = tmp_path_factory.mktemp("service")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(base / "home"))
        scellis.Workspace(folder := copy_of(FIXTURES / "mish", base), offline=True).lock()
        workspace = scellis.Workspace(folder, locked=True, offline=True, device="webgpu")
    paths = [folder, *folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    before = {path: path.stat().st_ctime_ns for path in paths}
    with workspace:
        yield workspace
    # Root may write whatever the modes say, so the times tell.
    assert {path: path.stat().st_ctime_ns for path in [folder, *folder.rglob("*")]} == before


@pytest.fixture(scope="session")
def mish(service):
    return service.load("user/acts/mish")


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """Core, on the NumPy reference."""
    base = tmp_path_factory.mktemp("plain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(base / "home"))
        workspace = scellis.Workspace(base, offline=True, device="reference")
    with workspace:
        yield workspace
