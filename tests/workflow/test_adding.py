import shutil

import pytest

import scellis
import scellis.packs.gates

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
