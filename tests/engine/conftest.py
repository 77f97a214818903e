import pytest

from scellis.engine.run import Engine

from support.closures import closure_from
from support.running import pin, script


@pytest.fixture(scope="session")
def oracle(tmp_path_factory):
    engine = Engine("reference", receipts=tmp_path_factory.mktemp("receipts"))
    yield engine
    engine.close()


@pytest.fixture(scope="session")
def device(adapter, tmp_path_factory):
    engine = Engine("webgpu", receipts=tmp_path_factory.mktemp("receipts"))
    yield engine
    engine.close()


@pytest.fixture
def build(tmp_path_factory):
    """A closure from the files of some entities."""

    def build(*entities, also=()):
        files = {name: text for each in entities for name, text in each.items()}
        return closure_from(tmp_path_factory.mktemp("workspace"), files, also)

    return build


@pytest.fixture
def js(oracle, build):
    """What a body returns."""

    def js(body, *callees, effects=(), **options):
        closure = build(script("main", body, effects=effects), *callees)
        return oracle.run(closure, pin("main"), {}, **options).outputs["out"]

    return js
