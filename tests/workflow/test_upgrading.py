import json
import shutil
from contextlib import contextmanager

import pytest

import scellis
from scellis.cli.main import invoke

from support.authoring import block_record, edit, refusal
from support.commands import contents
from support.registries import running_registry


def test_upgrade_moves_calls_and_requires_and_says_who_holds_the_rest(team):
    for name in ("called", "required", "literal", "deep"):
        team.publish(name)
    team.publish("holder", ["deep"])
    main = team.block("main", ["called", "literal@1", "holder"])
    app = team.workspace("app", main, config=f'[requires]\n"{team.id("required")}" = 1 # why\n')
    app.lock()
    for name in ("called", "required", "literal", "deep"):
        team.publish(name, version=2)

    before = contents(app.root)
    assert {each.id: bool(each.held_by) for each in app.outdated()} == {
        team.id("called"): False,
        team.id("required"): False,
        team.id("literal"): True,
        team.id("deep"): True,
    }
    rehearsal = app.upgrade(dry_run=True)
    assert contents(app.root) == before

    report = app.upgrade()
    assert report == rehearsal
    assert team.pins(app) == {"main@1", "called@2", "required@2", "literal@1", "holder@1", "deep@1"}
    assert {each.id: each.held_by for each in report.held} == {
        team.id("deep"): [team.id("holder@1")],
        team.id("literal"): [f"{team.id('main@1')} (entities/main.js:2:5)"],
    }
    assert '" = 2 # why' in (app.root / "scellis.toml").read_text()
    assert not app.upgrade().changed


def test_one_entity_moves_up_or_down_alone(team):
    for version in (1, 2):
        team.publish("a", version=version)
        team.publish("b", version=version)
    app = team.workspace("app", team.block("main", ["a", "b"]))
    app.lock()
    app.upgrade(team.id("a@1"))
    assert team.pins(app) == {"main@1", "a@1", "b@2"}
    assert refusal(app.upgrade, team.id("a@9"))[0].code == "unresolved"
    assert refusal(app.upgrade, team.id("absent"))[0].code == "unresolved"
    assert refusal(scellis.Workspace(app.root, offline=True).upgrade)[0].code == "offline"
    (change,) = app.upgrade(team.id("a")).changes
    assert str(change) == f"Updated {team.id('a')} 1 -> 2"


def test_rewrite_edits_only_the_call_sites(team):
    team.publish("lib", version=9)
    old, new = team.id("lib@9"), team.id("lib@10")
    body = (
        '\ufeff// @X\r\nconst é = "@X";\r\nreturn ctx.call(/* "@X" */ `@@`, ctx.call("@@", x));\r\n'
    )
    graph = [{"id": "out", "call": "@@", "inputs": ["x"]}]
    record = block_record(team.id("g"), taxonomy="webir.block.composite", graph=graph, summary="@X")
    texts = {"main.js": body, "g.yaml": json.dumps(record)}

    def spelled(ref):
        return {k: v.replace("@X", old).replace("@@", ref).encode() for k, v in texts.items()}

    app = team.workspace("app", team.block("main"), spelled(old))
    app.lock()
    team.publish("lib", version=10)
    assert app.upgrade(rewrite=True).held == []
    assert {name: (app.root / "entities" / name).read_bytes() for name in texts} == spelled(new)
    assert team.pins(app) == {"main@1", "g@1", "lib@10"}


@pytest.fixture
def riskier(team):
    """A locked workspace whose dependency's next version has a new effect."""
    team.publish("lib")
    app = team.workspace("app", config=f'[requires]\n"{team.id("lib")}" = 1\n')
    app.lock()
    team.publish("lib", version=2, effects=["net"])
    return app


def test_a_new_effect_needs_a_yes(team, riskier):
    before = contents(riskier.root)
    for answer in (None, "\n", "no\n"):
        (problem,) = refusal(scellis.Workspace(riskier.root, ask=lambda _, a=answer: a).upgrade)
        assert problem.code == "consent" and "NEW EFFECTS: net" in problem.message
    assert riskier.upgrade(dry_run=True).changes[0].needs_a_yes
    assert contents(riskier.root) == before
    scellis.Workspace(riskier.root, ask=lambda _: "y\n").upgrade()
    assert team.pins(riskier) == {"lib@2"}


def test_the_command_prints_what_changed(team, riskier, monkeypatch, capsys):
    monkeypatch.chdir(riskier.root)
    assert invoke(["upgrade"]) == 1
    assert invoke(["upgrade", "--yes"]) == 0
    assert f"Updated {team.id('lib')} 1 -> 2 (NEW EFFECTS: net)" in capsys.readouterr().out
    edit(riskier.root / "scellis.toml", '" = 2', '" = 1')
    assert invoke(["lock"]) == 0
    assert f"Updated {team.id('lib')} 2 -> 1\n" in capsys.readouterr().out


def test_a_minimum_age_holds_back_new_pins_only(team):
    team.publish("old")
    team.publish("young")
    app = team.workspace("app", team.block("main", ["old"]), config="[policy]\n")
    app.lock()
    edit(app.root / "scellis.toml", "[policy]", '[policy]\nmin_age = "7 days"')
    team.publish("old", version=2)
    assert not app.lock().changed and not app.upgrade().changed and app.outdated() == []
    for ref in ("young", "young@1"):
        (problem,) = refusal(app.add, team.id(ref))
        assert problem.code == "policy" and "min_age" in problem.message
    edit(app.root / "scellis.toml", "7 days", "soon")
    assert refusal(app.lock)[0].line == 7


def test_a_yanked_pin_that_a_dependency_holds_cannot_be_chosen(team):
    team.publish("deep")
    team.publish("holder", ["deep"])
    app = team.workspace("app", team.block("main", ["holder"]))
    app.lock()
    app.yank(team.id("deep@1"), reason="wrong")
    assert "yanked: wrong" in refusal(app.add, team.id("deep@1"))[0].message
    assert [each.yanked for each in app.outdated()] == ["wrong"]


@pytest.mark.parametrize("call", ["lib", "lib@2"])
def test_a_pin_that_its_registry_has_lost_is_named_as_such(team, tmp_path, monkeypatch, call):
    data, backup = tmp_path / "data", tmp_path / "backup"
    app = team.workspace("app", team.block("main", [call]))

    @contextmanager
    def serving(folder):
        with running_registry(folder) as url:
            monkeypatch.setenv("SCELLIS_REGISTRY", url)
            yield url

    with serving(data) as first:
        team.publish("lib")
    shutil.copytree(data, backup)
    with serving(data) as second:
        team.publish("lib", version=2)
        app.lock()
    for url in {first, second}:
        assert invoke(["registry", "forget", url]) == 0
    with serving(backup):
        (problem,) = refusal(app.outdated)
        assert "lib@2 is in the lock, but its registry has lost it" in problem.message
        assert [(each.version, each.withheld) for each in app.outdated()] == [(2, True)]
        monkeypatch.chdir(app.root)
        assert invoke(problem.hint.split("`")[1].split()[1:]) == 0
        assert team.pins(app) == {"main@1", "lib@1"}
