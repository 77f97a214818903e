"""Real branches, merged by git."""

import subprocess
import tomllib

import pytest

import scellis
from scellis.cli.main import invoke

from support.authoring import refusal
from support.closures import write_files
from support.commands import contents


class Repository:
    def __init__(self, workspace, style="merge"):
        self.workspace, self._style = workspace, style
        workspace.lock()
        self._git("init", "-b", "base")
        self._commit()

    def branch(self, name, *entities, then=scellis.Workspace.lock):
        self._git("switch", "-c", name, "base")
        for files in entities:
            write_files(self.workspace.root / "entities", files)
        then(self.workspace)
        self._commit()

    def merge(self, name):
        """Whether git left a conflict."""
        return self._git("merge", name, check=False).returncode != 0

    def _commit(self):
        self._git("add", ".")
        self._git("commit", "-m", "Change")

    def _git(self, *arguments, check=True):
        settings = [
            "user.name=T",
            "user.email=t@example.test",
            f"merge.conflictStyle={self._style}",
        ]
        options = [part for each in [*settings, "commit.gpgsign=false"] for part in ("-c", each)]
        command = ["git", *options, *arguments]
        return subprocess.run(command, cwd=self.workspace.root, check=check, capture_output=True)


@pytest.mark.parametrize("style", ["merge", "diff3", "zdiff3"])
def test_branches_that_each_add_an_entity_keep_both_sides_pins(team, style):
    team.publish("x")
    team.publish("y")
    app = team.workspace("app", team.block("main"))
    repository = Repository(app, style)
    repository.branch("one", team.block("a", ["x"]))
    repository.branch("two", team.block("b", ["y"]))
    team.publish("x", version=2)
    team.publish("y", version=2)
    assert repository.merge("one")
    assert "conflict markers" in refusal(app.lock, check=True)[0].message
    scellis.Workspace(app.root, offline=True).lock()
    assert team.pins(app) == {"main@1", "a@1", "b@1", "x@1", "y@1"}


def test_branches_that_each_ran_add_need_no_hand_work(team):
    team.publish("x")
    team.publish("y")
    app = team.workspace("app", config="[requires] # kept\n")
    repository = Repository(app)
    repository.branch("one", then=lambda each: each.add(team.id("x")))
    repository.branch("two", then=lambda each: each.add(team.id("y")))
    assert repository.merge("one")
    assert "scellis lock" in refusal(app.check)[0].hint
    app.lock()
    assert team.pins(app) == {"x@1", "y@1"}
    assert "# kept" in (app.root / "scellis.toml").read_text()


@pytest.fixture
def disputed(team):
    team.publish("x")
    app = team.workspace("app", team.block("main"))
    repository = Repository(app)
    repository.branch("one", team.block("a", ["x"]))
    team.publish("x", version=2)
    repository.branch("two", team.block("z", ["x"]))
    repository.merge("one")
    return app


def test_a_disagreement_is_put_to_the_user(team, disputed):
    (problem,) = refusal(disputed.lock)
    assert (
        problem.code == "conflict" and f"{team.id('x')} to the versions 1 and 2" in problem.message
    )
    scellis.Workspace(disputed.root, ask=lambda _: "1\n").lock()
    assert team.pins(disputed) == {"main@1", "a@1", "z@1", "x@1"}


@pytest.mark.parametrize("version", [1, 2])
def test_upgrade_settles_a_disagreement(team, disputed, version):
    disputed.upgrade(team.id(f"x@{version}"))
    assert team.pins(disputed) == {"main@1", "a@1", "z@1", f"x@{version}"}


def test_a_removal_on_one_branch_is_not_undone_by_the_merge(team):
    team.publish("x")
    team.publish("y")
    app = team.workspace("app", config=f'[requires]\n"{team.id("x")}" = 1\n')
    repository = Repository(app)
    repository.branch("one", then=lambda each: each.remove(team.id("x")))
    repository.branch("two", then=lambda each: each.add(team.id("y")))
    assert repository.merge("one")
    app.lock()
    assert team.pins(app) == {"y@1"}


def follow_hint(app, monkeypatch):
    """Run the command that `lock` offers, as a script would."""
    before = contents(app.root)
    (problem,) = refusal(app.lock)
    assert problem.code == "conflict" and contents(app.root) == before
    monkeypatch.chdir(app.root)
    assert invoke(problem.hint.split("`")[1].split()[1:]) == 0


def required(team, app):
    requires = tomllib.loads((app.root / "scellis.toml").read_text())["requires"]
    return {name.removeprefix(team.id("")): at for name, at in requires.items()}


@pytest.fixture
def overtaken(team):
    """One branch upgrades a requirement, and the other starts to call it."""
    team.publish("x")
    app = team.workspace("app", team.block("m"), config=f'[requires]\n"{team.id("x")}" = 1\n')
    repository = Repository(app)
    team.publish("x", version=2)
    repository.branch("up", then=scellis.Workspace.upgrade)
    repository.branch("use", team.block("a", ["x"]))
    assert not repository.merge("up")
    return app


def test_a_clean_merge_does_not_undo_the_upgrade_of_a_requirement(team, overtaken, monkeypatch):
    follow_hint(overtaken, monkeypatch)
    assert team.pins(overtaken) == {"m@1", "a@1", "x@2"}


@pytest.mark.parametrize(("command", "version"), [("lock", 1), ("lock", 2), ("vendor", 1)])
def test_the_answer_holds_for_the_calls_and_the_requirement(team, overtaken, command, version):
    getattr(scellis.Workspace(overtaken.root, ask=lambda _: str(version)), command)()
    assert team.pins(overtaken) == {"m@1", "a@1", f"x@{version}"}
    assert required(team, overtaken) == {"x": version}


@pytest.mark.parametrize("names", [["x"], ["x", "y"]])
def test_the_hint_settles_an_upgrade_against_a_new_caller(team, names, monkeypatch):
    for name in names:
        team.publish(name)
    app = team.workspace("app", team.block("f", names), team.block("b"))
    repository = Repository(app)
    for name in names:
        team.publish(name, version=2)
    repository.branch("up", then=scellis.Workspace.upgrade)
    repository.branch("use", team.block("a", names))
    repository.merge("up")
    assert app.upgrade(dry_run=True).changed
    if names[1:]:  # What was chosen stays in the hint, or two hints would point at each other.
        (problem,) = refusal(app.upgrade, team.id("x@1"))
        assert f"upgrade {team.id('x@1')} {team.id('y@2')}`" in problem.hint
    follow_hint(app, monkeypatch)
    assert team.pins(app) == {"f@1", "a@1", "b@1", *(f"{name}@2" for name in names)}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("asked", [False, True])
def test_two_versions_under_requires_are_a_choice(team, asked, version):
    team.publish("x")
    team.publish("x", version=2)
    app = team.workspace("app", config="[requires]\n")
    repository = Repository(app)
    repository.branch("one", then=lambda each: each.add(team.id("x@1")))
    repository.branch("two", then=lambda each: each.add(team.id("x@2")))
    assert repository.merge("one")
    assert f"`scellis upgrade {team.id('x@2')}`" in refusal(app.sync)[0].hint
    assert refusal(app.upgrade, f"{team.id('x@1')} {team.id('x@2')}")[0].code == "input"
    if asked:
        scellis.Workspace(app.root, ask=lambda _: str(version)).lock()
    else:
        app.upgrade(team.id(f"x@{version}"))
    assert team.pins(app) == {f"x@{version}"} and required(team, app) == {"x": version}


def test_a_removal_against_an_upgrade_is_left_to_the_user(team):
    team.publish("x")
    app = team.workspace("app", config=f'[requires]\n"{team.id("x")}" = 1\n')
    repository = Repository(app)
    team.publish("x", version=2)
    repository.branch("one", then=lambda each: each.remove(team.id("x")))
    repository.branch("two", then=scellis.Workspace.upgrade)
    assert repository.merge("one")
    assert "between the conflict markers" in refusal(app.lock)[0].hint
