import json
from types import SimpleNamespace

import pytest

from scellis.cli.main import invoke

from support.closures import write_files
from support.commands import contents


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path / "app", {"scellis.toml": ""}))
    return tmp_path / "app"


@pytest.fixture
def look(folder, capsys):
    """Run a command that must write nothing to the workspace."""

    def run(*arguments, status=0):
        capsys.readouterr()
        before = contents(folder)
        ended = invoke(arguments)
        printed = capsys.readouterr()
        assert (ended, contents(folder)) == (status, before), printed
        return printed.out

    def document(*arguments, status=0):
        return json.loads(run(*arguments, "--json", status=status))

    return SimpleNamespace(text=run, json=document)
