"""Arguments of the wrong type are refused at the call."""

import pickle

import numpy as np
import pytest

import scellis

from support.authoring import refusal


@pytest.fixture
def plain(tmp_path):
    with scellis.Workspace(tmp_path, offline=True, device="reference") as workspace:
        yield workspace


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda it: it.add(["sqrt"]), "each of `refs` of Workspace.add() must be a string"),
        (lambda it: it.run(None, x=1), "`ref` of Workspace.run() must be a string, not None"),
        (lambda it: it.load(ref=3), "`ref` of Workspace.load()"),
        (lambda it: it.pack(3), "`output` of Workspace.pack() must be a path"),
        (lambda it: it.bench("neg", [1]), "`inputs` of Workspace.bench() must be a dict"),
        (lambda _: scellis.Workspace(timeout="5"), "`timeout` of Workspace() must be a number"),
        (lambda _: scellis.Workspace(allow=None), "`allow`"),
        (lambda it: pickle.dumps(it.load("neg")), "a loaded entity can't be pickled"),
        (pickle.dumps, "can't be pickled"),
    ],
)
def test_the_argument_is_named(plain, call, cause):
    (problem,) = refusal(call, plain)
    assert problem.code == "input" and cause in problem.message and problem.hint


def test_what_stands_for_the_type_passes(plain, tmp_path):
    scellis.Workspace(tmp_path, timeout=np.float32(5), allow="clock", ask=None).close()
    assert "no input 'ref'" in refusal(lambda: plain.run("neg", None, x=1, ref=2))[0].message
