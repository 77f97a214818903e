import json

import scellis
from scellis.cli.main import invoke

from support.authoring import FIXTURES, copy_of, edit, refusal
from support.closures import write_files
from support.commands import contents


def bumped(team, report):
    return {each.name.rpartition("/")[2]: each.after for each in report.bumped}


def test_bump_raises_what_changed_and_its_callers(team):
    blocks = {"leaf": [], "mid": ["leaf@1"], "top": ["mid"], "apart": []}
    library = team.workspace("pack", *(team.block(name, calls) for name, calls in blocks.items()))
    library.lock()
    assert library.bump().bumped == []
    library.publish()
    assert library.bump().bumped == []

    edit(library.root / "entities/leaf.js", "return", "return /* same */")
    library.lock()
    assert {each.code for each in refusal(library.rehearse)} == {"conflict"}
    before = contents(library.root)
    rehearsal = library.bump(dry_run=True)
    assert contents(library.root) == before
    assert bumped(team, rehearsal) == {"leaf": 2, "mid": 2, "top": 2, "pack": 2}
    assert library.bump() == rehearsal
    assert team.pins(library) == {"leaf@2", "mid@2", "top@2", "apart@1"}
    assert library.bump().bumped == []
    assert library.publish().created


def test_a_new_readme_or_entity_raises_only_the_pack(team):
    library = team.workspace("pack", team.block("leaf"))
    library.lock()
    library.publish()
    (library.root / "README.md").write_text("Hello")
    assert bumped(team, library.bump()) == {"pack": 2}


def test_a_readmes_line_ends_and_bom_make_no_other_pack(team):
    library = team.workspace("pack", team.block("leaf"))
    library.lock()
    (library.root / "README.md").write_bytes(b"# Hi\nthere\n")
    (library.root / "LICENSE").write_bytes(latin := b"\xa9 us\r\n")
    library.publish()
    (library.root / "README.md").write_bytes(b"\xef\xbb\xbf# Hi\r\nthere\r\n")
    assert library.bump().bumped == [] and not library.publish().created
    assert ("LICENSE", len(latin)) in library.rehearse().files


def test_a_conflict_names_what_differs_from_the_published_pack(team):
    library = team.workspace("pack", team.block("leaf"))
    library.lock()
    write_files(library.root, {"README.md": "Hello", "LICENSE": "Ours"})
    library.publish()
    write_files(library.root, {"README.md": "Goodbye"})
    (library.root / "LICENSE").unlink()
    write_files(library.root / "entities", team.block("more"))
    edit(library.root / "scellis.toml", '"S"', '"Other"')
    library.lock()
    for (problem,) in (refusal(library.rehearse), refusal(library.publish)):
        causes = (
            f"`summary` differs; LICENSE is gone; README.md differs; {team.id('more@1')} is new"
        )
        assert problem.message.endswith(causes)


def test_bump_passes_the_newest_version_and_mends_a_conflict(team):
    team.publish("leaf")
    team.publish("user", ["leaf"])
    team.publish("leaf", version=5)
    app = team.workspace("app", team.block("leaf", summary="Edited"), team.block("main", ["user"]))
    assert refusal(app.lock)[0].code == "conflict"
    assert bumped(team, app.bump()) == {"leaf": 6}
    assert team.pins(app) == {"leaf@1", "leaf@6", "user@1", "main@1"}


def test_bump_names_the_release_that_a_stale_checkout_steps_over(team, monkeypatch, capsys):
    library = team.workspace("pack", team.block("leaf"))
    library.lock()
    library.publish()
    edit(library.root / "entities/leaf.js", "return", "return /* theirs */")
    assert [each.passed for each in library.bump().bumped] == [None, None]
    library.publish()

    monkeypatch.chdir(team.workspace("pack", team.block("leaf", summary="Ours")).root)
    assert invoke(["bump", "--dry-run", "--json"]) == 0
    assert [each["passed"] for each in json.loads(capsys.readouterr().out)["bumped"]] == [2, 2]
    assert invoke(["bump"]) == 0
    assert "leaf 1 -> 3 (PAST THE PUBLISHED VERSION 2" in capsys.readouterr().out


def test_an_edited_kernel_raises_its_op(team, adapter, tmp_path):
    team.workspace("keys")
    root = copy_of(FIXTURES / "activations", tmp_path)
    for name in ("scellis.toml", "entities/softsign.yaml"):
        edit(root / name, "acts/", f"{team.owner}/")
    library = scellis.Workspace(root)
    library.lock()
    library.publish()
    edit(root / "entities/softsign_f32.wgsl", "128", "64")
    assert bumped(team, library.bump()) == {"softsign": 2, "softsign_f32": 2, "smooth": 2}
