import numpy as np
import pytest

import scellis
from scellis.entities.records import GRADIENT, KERNEL, PLAIN_TAXONOMIES, Op
from scellis.entities.roles import TAXONOMIES
from scellis.scaffolding import init

from support.authoring import block, refusal
from support.commands import contents

X = np.array([[1, -2, 4], [0.5, 0, 3]], dtype=np.float32)
CENTRED = X - X.mean(-1, keepdims=True)
PADDED = np.pad(X, [(0, 0), (1, 1)], mode="edge")
EXPECTED = {
    "elementwise": X / (1 + abs(X)),
    "reduction": (X * X).sum(-1),
    "normalization": X / np.sqrt((X * X).mean(-1, keepdims=True)),
    "scan": X.cumsum(-1),
    "contraction": X @ X[0],
    "stencil": (PADDED[:, :-2] + 2 * X + PADDED[:, 2:]) / 4,
    "layout": X[:, ::-1],
    "kernel": -X,
    "function": CENTRED,
    "composite": np.exp(X) / np.exp(X).sum(-1, keepdims=True),
    "reducer": X.max(),
    "gradient": 1 / (1 + abs(X)) ** 2,
}


@pytest.fixture
def workspace(tmp_path):
    init(tmp_path, "ada/tools")
    with scellis.Workspace(tmp_path, offline=True) as opened:
        yield opened


def test_every_plain_taxonomy_has_a_skeleton_that_locks_proves_and_runs(workspace, adapter):
    names = {taxonomy: taxonomy.rpartition(".")[2] for taxonomy in PLAIN_TAXONOMIES}
    pins = {taxonomy: workspace.new(taxonomy, name).pin for taxonomy, name in names.items()}
    assert set(pins.values()) < set(workspace.check()) <= workspace.lock().entities.keys()
    receipts = workspace.prove()
    assert all(receipt.passed for receipt in receipts)
    proven = {each for r in receipts for each in (r.obligation.op, r.obligation.subject)}
    for taxonomy, pin in pins.items():
        assert pin in proven or not (PLAIN_TAXONOMIES[taxonomy] is Op or taxonomy == KERNEL)
        if taxonomy == GRADIENT:
            found = workspace.grad("user/ada/gradient_op", x=X)["x"]
            np.testing.assert_allclose(found, EXPECTED["gradient"], rtol=1e-5)
            continue
        inputs = {"a": X, "x": X[0]} if names[taxonomy] == "contraction" else {"x": X}
        result = workspace.load("neg" if taxonomy == KERNEL else pin).execute(inputs, {})
        np.testing.assert_allclose(result.outputs["out"], EXPECTED[names[taxonomy]], rtol=1e-5)
        if taxonomy == KERNEL:
            assert [call.kernel for call in result.calls] == ["user/ada/kernel"]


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
    (folder.parent / "stray.yaml").write_text("# notes\n")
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
