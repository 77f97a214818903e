import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import scellis
import scellis.packs.gates
from scellis.cli.main import invoke

from support.authoring import edit, refusal
from support.commands import contents

COMMENTED = "\n# what we need\n[requires] # by hand\n\n# the rules\n[policy]\n"


def test_add_and_remove_keep_comments_line_ends_and_the_bom(team):
    team.publish("leaf")
    team.publish("lib", ["leaf"], version=2, effects=["net"])
    app = team.workspace("app", config=COMMENTED)
    config = app.root / "scellis.toml"
    config.write_bytes(before := b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))

    changes = app.add(team.id("lib")).changes
    assert config.read_bytes().replace(f'"{team.id("lib")}" = 2\r\n'.encode(), b"") == before
    assert team.pins(app) == {"lib@2", "leaf@1"}
    assert str(changes[1]) == f"Added {team.id('lib')}@2 (community; NEW EFFECTS: net)"

    app.remove(team.id("lib"))
    assert config.read_bytes() == before and team.pins(app) == set()


def test_add_moves_no_pin_unless_it_names_a_version(team):
    team.publish("lib")
    app = team.workspace("app", team.block("main", ["lib"]))
    app.lock()
    team.publish("lib", version=2)
    app.add(team.id("lib"))
    assert team.pins(app) == {"main@1", "lib@1"}
    app.remove(team.id("lib"))
    assert str(app.add(team.id("lib@2")).changes[0]) == f"Updated {team.id('lib')} 1 -> 1, 2"
    assert team.pins(app) == {"main@1", "lib@1", "lib@2"}


@pytest.mark.parametrize("locked", [False, True])
def test_a_bare_name_runs_the_required_version_whatever_a_body_calls(team, locked):
    team.publish("lib")
    app = team.workspace("app", team.block("main", ["lib"]))
    app.lock()
    team.publish("lib", version=2, body="return ctx.tensor.neg(x);")
    app.add(team.id("lib@2"))
    with scellis.Workspace(app.root, locked=locked, device="reference") as app:
        assert app.info(team.id("lib")).ref == team.id("lib@2")
        assert app.run(team.id("lib"), x=[3]).tolist() == [-3]
        assert app.run(team.id("main"), x=[3]).tolist() == [3]


def test_a_refused_add_or_remove_changes_nothing(team):
    team.publish("lib")
    app = team.workspace("app", team.block("main"), config='[policy]\nmin_trust = "verified"\n')
    app.lock()
    before = contents(app.root)
    assert refusal(app.add, "exp", team.id("absent"))[0].code == "unresolved"
    assert refusal(app.add, team.id("lib"))[0].code == "policy"
    assert refusal(app.add, team.id("main"))[0].code == "input"
    assert refusal(app.remove, team.id("lib"))[0].code == "unresolved"
    assert refusal(scellis.Workspace(app.root, locked=True).add, "exp")[0].code == "stale-lock"
    assert contents(app.root) == before


@pytest.fixture
def library(team):
    team.publish("leaf")
    body = f'return ctx.tensor.neg(ctx.call("{team.id("leaf")}", x));'
    library = team.workspace("library", team.block("lib", body=body))
    library.lock()
    return library


def test_a_pack_file_is_copied_in_and_runs_as_unverified(team, library, tmp_path):
    app = team.workspace("app", team.block("main", ["lib"]))
    entry = app.add(file=library.pack().path).entities[team.id("lib@1")]
    assert (entry.source, entry.trust, entry.pack) == (
        "file",
        "unverified",
        f"{team.owner}/library@1",
    )
    shutil.rmtree(library.root)
    with scellis.Workspace(
        app.root.rename(tmp_path / "moved"), locked=True, device="reference"
    ) as app:
        app.sync()
        assert app.run(team.id("main"), x=[2]).tolist() == [-2]
        assert any("lockfile gate" in each.message for each in refusal(app.publish))


def test_a_pack_file_is_pinned_until_it_is_added_again(team, library):
    app = team.workspace("app")
    app.add(file=library.pack().path)
    edit(library.root / "entities/lib.js", "neg", "exp")
    (copy,) = (app.root / "packs").iterdir()
    library.pack(copy)
    assert refusal(app.run, team.id("lib"), x=[0])[0].code == "integrity"
    app.add(file=copy)
    assert app.run(team.id("lib"), x=[0]).tolist() == [1]
    app.remove(f"{team.owner}/library")
    assert team.pins(app) == set()


def test_a_damaged_pack_file_is_refused(team, library):
    path = library.root / "damaged.pack"
    library.pack(path)
    path.write_bytes(path.read_bytes().replace(b"tensor.neg", b"tensor.exp"))
    (problem,) = refusal(team.workspace("app").add, file=path)
    assert (problem.code, problem.file) == ("integrity", str(path))


def test_a_pack_file_is_gated_once_but_later_damage_is_refused(team, library, monkeypatch):
    gated, gates = [], scellis.packs.gates.file_problems
    monkeypatch.setattr("scellis.packs.gates.file_problems", lambda p: gated.append(p) or gates(p))
    app = team.workspace("app")
    app.add(file=library.pack().path)
    assert app.run(team.id("lib"), x=[2]).tolist() == [-2]
    assert len(gated) == 1
    (copy,) = (app.root / "packs").iterdir()
    copy.write_bytes(copy.read_bytes().replace(b"tensor.neg", b"tensor.exp"))
    assert refusal(app.lock)[0].code == "integrity"
    monkeypatch.setattr("scellis.entities.checks.cache.Verdicts.__eq__", lambda *_: True)
    assert refusal(app.run, team.id("lib"), x=[2])[0].code == "integrity"  # despite a wrong verdict


def test_a_path_stands_in_for_a_published_pack(team, library):
    library.publish()
    app = team.workspace("app", team.block("main", ["lib"]))
    published = app.lock().entities
    (change,) = app.add(path=library.root).changes
    assert change.lower_trust and change.trust_after == "unverified"
    assert 'path = "../library"' in (app.root / "scellis.toml").read_text()
    (problem,) = refusal(app.publish)
    assert "lockfile gate" in problem.message and team.id("lib@1") in problem.message

    edit(library.root / "entities/lib.js", "neg", "exp")
    assert app.run(team.id("main"), x=[0]).tolist() == [1]
    assert refusal(app.lock, check=True)[0].code == "stale-lock"
    edit(library.root / "entities/lib.js", "exp", "absent")
    assert refusal(app.lock)[0].file == "../library/entities/lib.js"

    assert app.remove(f"{team.owner}/library").entities == published


def test_local_packs_fall_under_min_trust(team, library):
    app = team.workspace(
        "app", team.block("main", ["lib"]), config='[policy]\nmin_trust = "community"\n'
    )
    assert refusal(app.add, path=library.root)[0].code == "policy"
    assert refusal(app.add, file=library.pack().path)[0].code == "policy"


def test_removing_a_source_keeps_a_requirement_that_the_registry_meets(team, library):
    library.publish()
    app = team.workspace("app", config=f'[requires]\n"{team.id("lib")}" = 1 # keep me\n')
    published = app.lock().entities
    app.add(file=library.pack().path)
    assert app.remove(f"{team.owner}/library").entities == published
    assert "# keep me" in (app.root / "scellis.toml").read_text()


def test_other_content_under_one_version_is_reported(team, library):
    library.publish()
    app = team.workspace("app", team.block("main", ["lib"]))
    app.lock()
    assert app.add(file=library.pack().path).changes[0].new_content == []
    edit(library.root / "entities/lib.js", "neg", "abs")
    for report in (app.add(file=library.pack().path), app.remove(f"{team.owner}/library")):
        (change,) = (each for each in report.changes if each.id == team.id("lib"))
        assert change.new_content == [1] and "@1 (DIFFERENT CONTENT" in str(change)


def test_a_path_that_nothing_calls_can_be_run(team, library):
    app = team.workspace("app")
    app.add(path=library.root)
    assert app.run(team.id("lib"), x=[2]).tolist() == [-2]
    app.remove(f"{team.owner}/library")
    assert team.pins(app) == set()


def test_add_does_not_move_a_requirement(team):
    team.publish("lib")
    team.publish("lib", version=2)
    app = team.workspace("app")
    app.add(team.id("lib@1"))
    assert "scellis upgrade" in refusal(app.add, team.id("lib@2"))[0].hint


def test_a_read_only_workspace_is_refused_at_its_own_files(team, monkeypatch, capsys):
    root, real = team.workspace("app").root, os.open
    (root / "entities").mkdir()

    def denying(path, flags, *more, **named):  # Permissions don't stop root, which CI may be.
        if flags & os.O_WRONLY and Path(path).absolute().is_relative_to(root):
            raise OSError(errno.EACCES, "Permission denied", os.fspath(path))
        return real(path, flags, *more, **named)

    monkeypatch.chdir(root)
    monkeypatch.setattr(os, "open", denying)
    for line, name in [
        ("new elementwise z", "z"),
        ("add sqrt", "scellis"),
        ("run neg -i x=[1] -o o.npy --device reference", "o"),
    ]:
        assert invoke([*line.split(), "--json"]) == 1
        (error,) = json.loads(capsys.readouterr().out)["errors"]
        assert Path(error["file"]).stem == name and "permissions" in error["hint"]


def test_a_wrong_version_and_a_packs_name_get_the_next_step(team):
    team.publish("lib", version=2)
    app = team.workspace("app")
    assert "newest version is 2" in refusal(app.add, team.id("lib@9"))[0].hint
    assert "check the name" in refusal(app.add, team.id("absent@9"))[0].hint
    (problem,) = refusal(app.add, f"{team.owner}/p1@1")
    assert "Pack" in problem.hint and f"`scellis search {team.owner}`" in problem.hint
    assert team.id("lib") in str(app.search(team.owner))


def test_a_new_call_to_a_dependencys_dependency_asks_for_a_lock(team):
    team.publish("leaf")
    team.publish("lib", ["leaf"])
    team.workspace("app", team.block("main", ["lib"])).lock()
    app = team.workspace("app", team.block("main", ["lib", "leaf"]))
    (problem,) = refusal(app.run, team.id("main"))
    assert "is in the lock, but" in problem.message and problem.hint == "run `scellis lock`"


def test_an_empty_lock_is_called_empty(team):
    app = team.workspace("app")
    (app.root / "scellis.lock").touch()
    (problem,) = refusal(app.lock)
    assert problem.message == "it is empty" and "or delete it and" in problem.hint
