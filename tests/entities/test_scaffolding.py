import pytest

import scellis
from scellis.authoring.scaffolding import init
from scellis.entities.roles.table import TAXONOMIES

from support.authoring import block, refusal
from support.commands import contents


@pytest.fixture
def workspace(tmp_path):
    init(tmp_path, "ada/tools")
    with scellis.Workspace(tmp_path, offline=True) as opened:
        yield opened


@pytest.mark.parametrize("name", ["a-b", "tanh", "null", "123", "1e5", "-", "x", "_", "z" * 64])
def test_any_valid_name_works(workspace, name):
    workspace.new("elementwise", name)
    for number, taxonomy in enumerate(TAXONOMIES):
        workspace.new(taxonomy, f"user/o{number}/{name}")
    made = {f"user/o{number}/{name}@1" for number in range(len(TAXONOMIES))}
    assert made < workspace.lock().entities.keys()


@pytest.mark.parametrize(
    ("taxonomy", "name", "code", "words"),
    [
        ("function", "taken", "conflict", "already defined"),
        ("function", "stray", "conflict", "entities/stray.yaml"),
        ("op", "x", "input", "elementwise"),
        ("function", "core/x", "input", "shadow core"),
        ("function", "Big", "input", "lower-case"),
        ("function", "../x", "input", "not a reference"),
        ("function", "x@2", "input", "version 1"),
    ],
)
def test_a_refused_skeleton_changes_nothing(workspace, taxonomy, name, code, words):
    (folder := workspace.root / "entities" / "deep").mkdir(parents=True)
    for file, text in block("user/ada/taken").items():
        (folder / file).write_text(text)
    (folder.parent / "stray.yaml").write_text("[] # notes\n")
    before = contents(workspace.root)
    [problem] = refusal(workspace.new, taxonomy, name)
    assert problem.code == code and words in str(problem)
    assert contents(workspace.root) == before


def test_a_bare_name_needs_an_owner(tmp_path):
    (tmp_path / "scellis.toml").touch()
    [problem] = refusal(scellis.Workspace(tmp_path).new, "function", "x")
    assert "user/OWNER/x" in problem.hint


@pytest.mark.parametrize(
    ("folder", "pack"), [("My Ops!", "my-ops"), ("core", "entities"), ("算子", "entities")]
)
def test_init_names_the_pack_after_its_folder(tmp_path, folder, pack):
    root = tmp_path / "new" / folder
    assert init(root).pin == f"me/{pack}@1"
    workspace = scellis.Workspace(root, offline=True)
    assert workspace.lock().changed and not workspace.lock(check=True).changed


def test_init_never_overwrites_and_refuses_a_bad_name_first(tmp_path):
    (tmp_path / "scellis.toml").write_text("# mine\n")
    assert refusal(init, tmp_path)[0].code == "conflict"
    assert refusal(init, tmp_path / "other", 'a/b"')[0].code == "input"
    assert refusal(init, tmp_path / "scellis.toml")[0].code == "input"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# mine\n"]
