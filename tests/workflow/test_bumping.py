import scellis

from support.authoring import FIXTURES, copy_of, edit, refusal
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


def test_bump_passes_the_newest_version_and_mends_a_conflict(team):
    team.publish("leaf")
    team.publish("user", ["leaf"])
    team.publish("leaf", version=5)
    app = team.workspace("app", team.block("leaf", summary="Edited"), team.block("main", ["user"]))
    assert refusal(app.lock)[0].code == "conflict"
    assert bumped(team, app.bump()) == {"leaf": 6}
    assert team.pins(app) == {"leaf@1", "leaf@6", "user@1", "main@1"}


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
