import pytest

from support.registries import running_registry
from support.teams import Team


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with running_registry(data := tmp_path_factory.mktemp("registry")) as url:
        url.data = data
        yield url


@pytest.fixture
def team(registry, tmp_path, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", registry)
    return Team(tmp_path, home)
