"""A kernel that was written for a `dispatch` which its record lacks."""

import pytest

from support.proving import OP, op_closure, prover  # noqa: F401

# ruff: noqa: F811

BY_GROUP = """const W = vec2u(64, 1);
@compute @workgroup_size(W.x, W.y)
fn main(@builtin(workgroup_id) g: vec3u) { out[g.x] = abs(a[g.x]); }"""


@pytest.mark.parametrize("dispatch", [None, [1]])
def test_an_unwritten_output_names_the_default_only_if_it_was_used(prover, tmp_path, dispatch):
    closure = op_closure(tmp_path, "out = abs(a)", BY_GROUP, dispatch=dispatch)
    [receipt] = prover.prove(closure, [OP])
    message = receipt.failures[0].message
    assert "never wrote" in message and ("no `dispatch`" in message) == (dispatch is None)


def test_a_dispatch_of_no_workgroup_is_named(prover, tmp_path):
    closure = op_closure(tmp_path, "out = abs(a)", BY_GROUP, dispatch=["outNumel / 1000000"])
    [receipt] = prover.prove(closure, [OP])
    assert "[0, 1, 1] here, which is no workgroup" in receipt.failures[0].message
