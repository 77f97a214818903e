"""`scellis bench`: an op's kernels side by side, a block as a whole, and made-up inputs."""

import json

import numpy as np
import pytest

import scellis
from scellis.cli.main import invoke
from scellis.packs.builtins import core
from scellis.running.made_up import completed

from support.authoring import FIXTURES, block, copy_of, refusal
from support.closures import write_files

SOFTSIGN = "user/acts/softsign"


def override(folder, name, value, where=""):
    kernel = (folder / "entities/softsign_f32.wgsl").read_text()
    record = f"name: user/acts/{name}\nversion: 1\nsummary: An override\ntaxonomy: webir.kernel\n"
    when = f"when: {{ dtype: f32, where: [{where}] }}\n"
    files = {
        f"entities/{name}.yaml": f"{record}implements: {SOFTSIGN}\n{when}",
        f"entities/{name}.wgsl": kernel.replace("x[id.x] / (1.0 + abs(x[id.x]))", value),
    }
    write_files(folder, files)


def test_only_kernels_that_are_proven_and_right_are_timed(adapter, tmp_path):
    folder, right = copy_of(FIXTURES / "activations", tmp_path), "x[id.x] / (1.0 + abs(x[id.x]))"
    override(folder, "wrong", "x[id.x]")
    override(folder, "rarely_wrong", f"select({right}, 0.0, x[id.x] == 1234.5)")
    override(folder, "large", right, "outNumel > 100")
    with scellis.Workspace(folder, offline=True) as workspace:
        workspace.lock()
        figures = workspace.bench(SOFTSIGN, {"x": [1, 1234.5]})
    rows = {row.kernel.removeprefix("user/acts/"): row for row in figures.rows}
    timed = [name for name, row in rows.items() if row.host]
    assert timed == ["softsign_f32", "generated", "reference"] and figures.device == adapter.name
    assert "didn't run" in rows["wrong"].skipped and "`when`" in rows["large"].skipped
    assert "tolerance" in rows["rarely_wrong"].skipped
    own, oracle = rows["softsign_f32"], rows["reference"]
    assert own.error <= 1 and own.speedup == oracle.host.median / own.host.median
    assert own.resident.low <= own.resident.median <= own.resident.high and not oracle.resident


def test_a_block_needs_consent_and_is_asked_for_it_once(tmp_path, monkeypatch, capsys):
    body = "ctx.now();\nreturn x;\n"
    write_files(tmp_path, {"scellis.toml": ""})
    write_files(tmp_path / "entities", block("user/a/b", body=body, effects=["clock"]))
    monkeypatch.chdir(tmp_path)
    command = ["bench", "user/a/b", "-i", "x=[1, 2]", "--device", "reference", "--json"]
    assert invoke(command) == 1
    assert json.loads(capsys.readouterr().out)["errors"][0]["code"] == "consent"
    assert invoke([*command, "--allow", "clock"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert row["source"] == "block" and row["host"]["calls"] >= 3
    asked = []
    with scellis.Workspace(device="reference", ask=lambda q: asked.append(q) or "y") as workspace:
        workspace.bench("user/a/b", {"x": [1]})
    assert len(asked) == 1


def made_up(op, given=None, sizes=None, dtype=None):
    record = core().releases[f"core/{op}@1"].entity.record
    return completed(record, given or {}, {}, sizes or {}, dtype)


def test_made_up_inputs_fit_the_given_ones():
    b = made_up("matmul", {"a": np.ones((2, 3, 5), np.float16)}, {"N": 7})["b"]
    assert (b.shape, b.dtype) == ((2, 5, 7), np.float16)
    assert made_up("add", sizes={"...": 9}, dtype="u32")["b"].dtype == np.uint32
    assert made_up("layer_norm", {"scale": None}).keys() == {"x", "scale"}


def test_made_up_values_lie_in_their_domain():
    indices = made_up("gather", {"x": np.ones((1, 3, 1), np.float32)})["indices"]
    assert set(indices.flat) == {-3, -2, -1, 0, 1, 2}


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"sizes": {"Q": 1}}, "input"),
        ({"sizes": {"M": 0}}, "input"),
        ({"sizes": {"M": "2"}}, "input"),
        ({"dtype": "bool"}, "input"),
        ({"sizes": {"M": 10**6, "K": 10**6}}, "limit"),
    ],
)
def test_wrong_sizes_and_dtypes_are_refused(options, code):
    assert [each.code for each in refusal(made_up, "matmul", **options)] == [code]
