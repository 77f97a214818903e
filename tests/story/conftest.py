import pytest

from support.authoring import FIXTURES, copy_of
from support.commands import User
from support.registries import running_registry


@pytest.fixture(scope="session")
def stocked(adapter, tmp_path_factory):
    """A registry with the fixtures' two libraries, and their author. Tests only add to it."""
    folder = tmp_path_factory.mktemp("stocked")
    with running_registry(folder / "data", run_seconds=3) as registry:
        author = User(folder / "home", registry)
        for library in ("activations", "vectors"):
            author.releases(copy_of(FIXTURES / library, folder))
        registry.data, registry.author = folder / "data", author
        yield registry


@pytest.fixture
def user(stocked, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", stocked)
    return User(home, stocked)


@pytest.fixture
def app(tmp_path):
    return copy_of(FIXTURES / "classifier", tmp_path)
