"""Inputs and attrs as a command line gives them."""

import json
from pathlib import Path

import numpy as np
import pytest

from scellis.cli.main import invoke


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The output, or the first error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = invoke(["run", *arguments, "--device", "reference", "--json"])
        document = json.loads(capsys.readouterr().out)
        return document["errors"][0] if status else document["outputs"]["out"]

    return run


@pytest.mark.parametrize("dtype", ["i32", '"i32"'])
def test_a_dtype_needs_no_quotes(run, dtype):
    assert run("cast", "-i", "x=[1]", "--attr", f"dtype={dtype}")["dtype"] == "i32"


def test_a_large_integer_is_refused_or_exact(run):
    assert "123456789" in run("remainder", "-i", "a=[123456789]", "-i", "b=10")["message"]
    hinted = 'a={"dtype": "i32", "data": [123456789]}'
    assert run("remainder", "-i", hinted, "-i", "b=10")["data"] == [9]


def test_a_written_json_file_is_an_input(run):
    run("neg", "-i", "x=[[1, Infinity]]", "-o", "y.json")
    assert run("neg", "-i", "x=y.json")["data"] == [[1, "Infinity"]]
    Path("two.json").write_text(json.dumps({"outputs": {"a": [1], "b": [2]}}))
    assert run("sub", "-i", "a=two.json", "-i", "b=two.json")["data"] == [-1]
    assert "none is named 'x'" in run("neg", "-i", "x=two.json")["message"]


@pytest.mark.parametrize(
    ("value", "cause", "step"),
    [
        ("z.npz", "type of file", ".npy"),
        ("[-inf,1]", "not JSON", "-Infinity"),
        ("[Infinity 1]", "not JSON", "[1, 2.5]"),
        ("1.e5", "not JSON", "[1, 2.5]"),
        ("[1,null]", "[1] is null", '"NaN"'),
        ("cut.npy", "can't read", "numpy.save"),
        ("empty.npy", "can't read", "numpy.save"),
        ("objects.npy", "can't read", "numeric dtype"),
        ("absent.npy", "No such file", "path"),
    ],
)
def test_a_bad_input_is_told_the_next_step(run, value, cause, step):
    np.save("objects.npy", np.array([{}]))
    np.save("cut.npy", np.ones(9))
    Path("cut.npy").write_bytes(Path("cut.npy").read_bytes()[:-5])
    Path("empty.npy").touch()
    error = run("neg", "-i", f"x={value}")
    assert error["code"] == "input" and cause in error["message"] and step in error["hint"]
