import pytest

import scellis
from scellis.entities.roles.skeletons import skeleton_files

from support.authoring import edit, refusal

NO_EFFECTS, DATA = "effects: []", "{ name: data, type: bytes }"


@pytest.fixture
def authored(tmp_path):
    """The folder of a skeleton `it`, and what locks it."""

    def authored(taxonomy):
        (tmp_path / "scellis.toml").touch()
        (folder := tmp_path / "entities").mkdir()
        for name, data in skeleton_files(f"webir.{taxonomy}", "user/t/it").items():
            (folder / name).write_bytes(data)
        return folder, scellis.Workspace(tmp_path, offline=True, device="reference")

    return authored


@pytest.mark.parametrize(
    ("taxonomy", "file", "old", "new", "words"),
    [
        ("data.codec", "it", "encoder: user/t/it_encoder", "", "a decoder needs this field"),
        ("data.codec", "it", "user/t/it_encoder", "neg", "not a codec from tensors"),
        ("data.codec", "it", "user/t/it_encoder", "csv_decode", "not a codec from tensors"),
        ("data.codec", "it", "user/t/it_encoder", "csv_encode", "must take the inputs x"),
        ("data.codec", "it", "user/t/it_encoder", "a b", "`encoder`"),
        ("data.codec", "it", NO_EFFECTS, "effects: [net]", "a codec has no effects"),
        ("data.codec", "it", "type: bytes", "type: string", "one input of type `bytes`"),
        ("data.codec", "it", "outputs: [", "outputs: [{ name: n, type: int }, ", "only tensors"),
        ("data.codec", "it_encoder", "[f32]", "[i32]", "doesn't take every 'x'"),
        ("data.codec", "it_encoder", "[N]", "[M, N]", "doesn't take every 'x'"),
        ("data.codec", "it_encoder", "[N]", "[3]", "doesn't take every 'x'"),
        ("data.codec", "it_encoder", "type: bytes", "type: json", "an encoder gives one output"),
        ("data.codec", "it_encoder", NO_EFFECTS, f"{NO_EFFECTS}\nencoder: neg", "only a decoder"),
        ("data.connector", "it", "[fs.read]", "[]", "declares what it reaches"),
        ("data.connector", "it", "[fs.read]", "[clock]", "declares what it reaches"),
        ("data.connector", "it", "[fs.read]", "[net]", "the effect `fs.read`"),
        ("view.viewer", "it", NO_EFFECTS, "effects: [net]", "a viewer has no effects"),
        ("view.viewer", "it", "name: svg", "name: html", "`svg` or `png`"),
        ("view.viewer", "it", "svg, type: bytes", "png, type: string", "`svg` or `png`"),
        ("view.viewer", "it", "inputs: [", f"inputs: [{DATA}, ", "the tensor to show"),
        (
            "block.function",
            "it",
            NO_EFFECTS,
            f"{NO_EFFECTS}\ngraph: [{{id: out, call: neg}}]",
            "body",
        ),
    ],
)
def test_a_wrong_signature_is_refused_at_its_line(authored, taxonomy, file, old, new, words):
    folder, workspace = authored(taxonomy)
    edit(folder / f"{file}.yaml", old, new)
    (problem,) = refusal(workspace.lock)
    assert words in problem.message and problem.line


def test_a_role_may_be_a_graph(authored):
    folder, workspace = authored("view.viewer")
    (folder / "it.js").unlink()
    graph = "graph: [{ id: y, call: neg, inputs: [x] }, { id: svg, call: line_plot, inputs: [y] }]"
    edit(folder / "it.yaml", NO_EFFECTS, f"{NO_EFFECTS}\n{graph}")
    with workspace:
        assert workspace.run("user/t/it", x=[1, 5, 2]) == workspace.run("line_plot", y=[-1, -5, -2])
