import pytest

from support.registries import running_registry
from support.teams import Team


@pytest.fixture(scope="package")
def public(tmp_path_factory):
    """One registry for the tests that keep to an owner of their own."""
    with running_registry(tmp_path_factory.mktemp("public")) as url:
        yield url


@pytest.fixture
def team(public, tmp_path, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", public)
    return Team(tmp_path, home)
