import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A fresh SCELLIS_HOME, so that no test sees the user's keys or registry."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SCELLIS_HOME", str(folder))
    monkeypatch.delenv("SCELLIS_REGISTRY", raising=False)
    return folder


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def adapter():
    """The profile of the best wgpu adapter."""
    from scellis.runtime.devices import list_profiles

    if profiles := list_profiles():
        return profiles[0]
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("no wgpu adapter: install a Vulkan driver such as mesa-vulkan-drivers")
