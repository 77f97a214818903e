import json

import pytest
from safetensors.numpy import save_file

import scellis


class Bench:
    """One workspace and one worker, for tests that each write entities of their own."""

    def __init__(self, folder, workspace):
        self.entities, self.workspace = folder / "entities", workspace

    def write(self, name, taxonomy, body=None, tensors=None, **fields):
        """`tensors` has, for each file, its arrays or its bytes."""
        head = {"name": f"user/me/{name}", "version": 1, "summary": name, "taxonomy": taxonomy}
        (self.entities / f"{name}.yaml").write_text(json.dumps(head | fields, indent=1))
        if body:
            (self.entities / f"{name}.js").write_text(body)
        for file, content in (tensors or {}).items():
            if isinstance(content, bytes):
                (self.entities / file).write_bytes(content)
            else:
                save_file(content, self.entities / file)
        return head["name"]


@pytest.fixture(scope="module")
def _bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    (folder / "scellis.toml").touch()
    (folder / "entities").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(tmp_path_factory.mktemp("home")))
        workspace = scellis.Workspace(folder, offline=True, device="reference")
    with workspace:
        yield Bench(folder, workspace)


@pytest.fixture
def bench(_bench):
    for path in _bench.entities.iterdir():
        path.unlink()
    return _bench
