"""Real branches, merged by git."""

import subprocess

import pytest

import scellis

from support.authoring import refusal
from support.closures import write_files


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
