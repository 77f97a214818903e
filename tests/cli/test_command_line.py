import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from scellis.cli.main import invoke

from support.authoring import block
from support.closures import write_files
from support.commands import User

ON_ORACLE = ["run", "neg", "--device", "reference"]


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; return its status and its JSON."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = invoke([*arguments, "--json"])
        return status, json.loads(capsys.readouterr().out)

    return call


def test_each_kind_of_value_is_read(call):
    values = np.array([1.5, -2.0])
    np.save("x.npy", values)
    safetensors.numpy.save_file({"other": values * 2, "x": values}, "x.safetensors")
    Path("x.json").write_bytes(b"\xef\xbb\xbf[1.5,\r\n-2e0]")
    header = b'{"t":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    Path("b.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"\xc0?\0\xc0")
    for value in ("x.npy", "x.safetensors", "b.safetensors", "x.json", "[1.5, -2]"):
        _, result = call(*ON_ORACLE, "-i", f"x={value}")
        assert result["outputs"]["out"] == {"dtype": "f32", "shape": [2], "data": [-1.5, 2]}, value


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("o.npy", np.load),
        ("o.safetensors", lambda name: safetensors.numpy.load_file(name)["out"]),
        ("o.json", lambda name: json.loads(Path(name).read_text())["outputs"]["out"]["data"]),
    ],
)
def test_each_kind_of_output_is_written(call, name, load):
    call(*ON_ORACLE, "-i", "x=[[1, 2]]", "-o", name)
    np.testing.assert_array_equal(load(name), [[-1, -2]])


@pytest.mark.parametrize(
    "arguments",
    [
        ["-i", "x=absent.npy"],
        ["-i", "x=bad.npy"],
        ["-i", "x=bad.safetensors"],
        ["-i", "x=bad.json"],
        ["-i", "x=[1,"],
        ["-i", "y=1"],
        ["-i", "x=1", "--attr", "k=1"],
        ["-i", "x=1", "-o", "out.txt"],
    ],
    ids=" ".join,
)
def test_a_bad_value_is_refused(call, tmp_path, arguments):
    write_files(tmp_path, dict.fromkeys(["bad.npy", "bad.safetensors", "bad.json"], "nonsense"))
    status, document = call(*ON_ORACLE, *arguments)
    assert (status, document["errors"][0]["code"]) == (1, "input")


@pytest.mark.parametrize("arguments", [["launch"], ["run"], ["run", "neg", "-i", "x"]])
def test_wrong_usage_has_status_2(call, arguments):
    status, document = call(*arguments)
    assert status == 2 and document["errors"]


def test_a_wrong_setting_names_its_line(call, tmp_path):
    write_files(tmp_path, {"scellis.toml": '[pack]\nversion = 1\n\n[policy]\nmin_trust = "high"\n'})
    (error,) = call("lock")[1]["errors"]
    assert (error["file"], error["line"]) == ("scellis.toml", 5) and "high" in error["message"]


def test_a_key_is_never_overwritten(call):
    path = Path(call("key", "new", "me")[1]["path"])
    before = path.read_bytes()
    assert call("key", "new", "me")[0] == 1
    assert path.read_bytes() == before


def test_authored_text_cannot_steer_the_terminal(tmp_path, home):
    files = block("user/me/b", body='throw new Error("\\x1b[2J\\x9b1m");')
    write_files(tmp_path, {"scellis.toml": "", **{f"entities/{k}": v for k, v in files.items()}})
    done = User(home, "").call(tmp_path, "run", "user/me/b", "-i", "x=1", "--device", "reference")
    assert done.returncode == 1 and "entities/b.js:1" in done.stderr and "[2J" in done.stderr
    assert not set(done.stderr) & set("\x1b\x9b")
