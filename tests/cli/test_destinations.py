"""No option that names a path writes over a workspace's own files, or under SCELLIS_HOME."""

import json
from pathlib import Path

import pytest

import scellis
from scellis.cli.main import invoke

from support.commands import contents

RUN = ["run", "neg", "-i", "x=[1, 2]", "-o"]
ENCODE = ["run", "npy_encode", "-i", "x=[1, 2]", "-o"]  # Its file may have any name.
VIEW = ["run", "neg", "-i", "x=[1, 2]", "--view", "line_plot", "-o"]
PACK, JUNIT, PLOT = ["pack", "-o"], ["prove", "--junit"], ["prove", "--plot"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """In a workspace with a model and a key. It gives the status and the printed document."""
    monkeypatch.chdir(tmp_path)
    for setup in ("init app --name ada/app", "key new ada"):
        assert invoke(setup.split()) == 0
    monkeypatch.chdir("app")
    workspace = scellis.Workspace(offline=True)
    workspace.new("model", "m")
    workspace.new("function", "f")
    workspace.lock()
    Path("README.md").write_text("Mine")

    def command(*arguments):
        capsys.readouterr()
        status = invoke([*map(str, arguments), "--offline", "--device", "reference", "--json"])
        return status, json.loads(capsys.readouterr().out)

    return command


@pytest.fixture
def refused(command, tmp_path, home):
    def refused(*arguments):
        before = contents(tmp_path), contents(home / "keys")
        status, document = command(*arguments)
        assert status == 1 and (contents(tmp_path), contents(home / "keys")) == before
        (error,) = document["errors"]
        assert error["code"] == "input" and error["file"] and error["hint"]
        return error["message"]

    return refused


def test_the_workspaces_own_files_stay(refused):
    Path("alias").symlink_to("entities")
    Path("link").symlink_to("scellis.lock")
    for path, cause in [
        ("scellis.toml", "scellis.toml"),
        ("entities/../scellis.lock", "scellis.lock"),
        ("link", "scellis.lock"),
        ("README.md", "README.md"),
        ("vendor/scellis/index", "vendor"),
        ("golden/x", "golden"),
        (".git/HEAD", ".git"),
        ("entities/f.js", "source file"),
        ("alias/m.safetensors", "a file of user/ada/m@1"),
    ]:
        for option in (PACK, JUNIT, ENCODE):
            assert cause in refused(*option, path)
    assert "user/ada/m@1" in refused(*RUN, "entities/m.safetensors")
    Path("entities/f.yaml").write_text("name: [")
    assert "scellis check" in refused(*PACK, "entities/m.safetensors")


def test_another_workspace_and_a_pack_file_in_use_stay(refused, monkeypatch):
    with Path("scellis.toml").open("a") as settings:
        settings.write('\n[sources]\n"kim/lib" = { file = "lib.pack" }\n')
    assert "[sources]" in refused(*PACK, "lib.pack")
    monkeypatch.chdir("..")
    assert "scellis.lock" in refused(*ENCODE, "app/scellis.lock")


def test_nothing_is_written_under_the_home(refused, home, tmp_path):
    Path("door").symlink_to(home)
    for option, name in (RUN, "y.npy"), (VIEW, "y.svg"), (PLOT, "plots"), (PACK, "keys/ada.key"):
        for folder in (home, Path("door")):
            assert "SCELLIS_HOME" in refused(*option, folder / name)
    (home / "keys").symlink_to((home / "keys").rename(tmp_path / "safe"))
    for folder in (home / "keys", tmp_path / "safe"):
        assert "SCELLIS_HOME" in refused(*PACK, folder / "ada.key")


def test_what_would_fail_after_the_work_is_refused_before_it(refused):
    Path("notes").write_text("")
    assert "folder doesn't exist" in refused(*PACK, "no/app.pack")
    assert "no regular file" in refused(*JUNIT, "entities")
    assert "no folder" in refused(*PLOT, "notes")
    assert "a file stands" in refused(*JUNIT, "notes/report.xml")


def test_an_earlier_output_is_replaced(command):
    for option, name in (RUN, "entities/y.npy"), (PACK, "app.pack"), (JUNIT, "out/report.xml"):
        assert [command(*option, name)[0] for _ in range(2)] == [0, 0] and Path(name).is_file()
