"""What other users of the machine can read."""

import os

import pytest

from scellis.cli.main import invoke

from support.registries import running_registry


@pytest.fixture(autouse=True)
def usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_a_new_home_is_closed_to_them(tmp_path, monkeypatch):
    monkeypatch.setenv("SCELLIS_HOME", str(home := tmp_path / "share/scellis"))
    assert invoke(["init"]) == invoke(["lock"]) == 0
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_private_output_stays_private_when_it_is_replaced(tmp_path):
    (output := tmp_path / "out.json").touch(0o600)
    assert invoke(["run", "neg", "-i", "x=1", "-o", "out.json", "--device", "reference"]) == 0
    assert output.read_text() and output.stat().st_mode & 0o777 == 0o600


def test_a_registry_and_its_backup_are_closed_to_them(tmp_path):
    (data := tmp_path / "data").mkdir()
    with running_registry(data):
        assert invoke(["registry", "backup", "copy", "--data", "data"]) == 0
        paths = [*data.iterdir(), *(tmp_path / "copy").iterdir()]
        modes = {path: path.stat().st_mode & 0o077 for path in paths if path.stat().st_size}
    assert {"storage", "index.sqlite-wal", "registry.key"} <= {path.name for path in modes}
    assert not any(modes.values())
