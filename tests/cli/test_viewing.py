"""`run --view`, and bytes on the command line."""

import base64
import json
from pathlib import Path

import pytest

from scellis.cli.main import invoke

from support.closures import write_files
from support.running import script

VECTOR = {"dtype": ["f32"], "shape": ["N"]}
NEG = ["neg", "-i", "x=[[1, 2], [3, 5]]"]
PAIR = ["user/t/pair", "-i", "x=[1, 2]", "--view", "line_plot"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The status, and what was printed."""
    inputs = [{"name": "x", **VECTOR}]
    outputs = [{"name": name, **VECTOR} for name in "ab"]
    pair = script("pair", "return { a: x, b: ctx.tensor.neg(x) };", inputs=inputs, outputs=outputs)
    active = script(
        "active",
        """return '<svg xmlns="http://www.w3.org/2000/svg" onload="1"/>';""",
        taxonomy="webir.view.viewer",
        inputs=[{"name": "x", "dtype": ["f32"], "shape": ["..."]}],
        outputs=[{"name": "svg", "type": "string"}],
    )
    files = {f"entities/{name}": text for name, text in (pair | active).items()}
    write_files(tmp_path, files | {"scellis.toml": ""})
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return invoke(["run", *arguments, "--device", "reference"]), capsys.readouterr().out

    return run


def test_the_chosen_output_is_shown_in_a_file_and_in_json(run):
    status, text = run(*PAIR, "--view-output=b", "--view-attr=title=Both", "-oa.svg", "--json")
    document, saved = json.loads(text), Path("a.svg").read_text()
    about = {"viewer": "core/line_plot@1", "output": "b", "type": "image/svg+xml"}
    assert status == 0 and document["view"] == about | {"data": saved}
    assert document["outputs"]["b"]["data"] == [-1, -2]
    assert document["calls"][-1]["ref"] == "core/line_plot@1"
    assert (
        run("neg", "-i", "x=[1, 2]", "--view=line_plot", "--view-attr=title=Both")[1]
        == f"{saved}\n"
    )


def test_a_png_is_base64_in_json(run):
    _, text = run(*NEG, "--view", "image_plot", "-o", "a.png", "--json")
    assert base64.b64decode(json.loads(text)["view"]["data"]) == Path("a.png").read_bytes()
    assert run(*NEG, "--view", "image_plot")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([*NEG, "--view", "user/t/active"], "onload"),
        ([*NEG, "--view", "neg"], "not a viewer"),
        ([*NEG, "--view", "image_plot"], "end its name in .png"),
        (PAIR, "--view-output: a, b"),
        ([*PAIR, "--view-output", "c"], "no tensor 'c'"),
        (["line_plot", "-i", "y=[1]", "--view", "line_plot"], "no tensor to show"),
    ],
)
def test_a_refused_view_writes_nothing(run, arguments, words):
    status, text = run(*arguments, "-o", "a.svg", "--json")
    assert status == 1 and words in text and not Path("a.svg").exists()


def test_bytes_go_to_a_file_and_come_from_one(run):
    assert run("csv_encode", "-i", "table=[[1, 0.5]]", "-o", "a.csv")[0] == 0
    assert Path("a.csv").read_bytes() == b"1.0,0.5\n"
    _, text = run("csv_decode", "-i", "data=a.csv", "--json")
    assert json.loads(text)["outputs"]["table"]["data"] == [[1, 0.5]]
