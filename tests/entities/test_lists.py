"""Lists, `let`s, strings, chosen dtypes and running ranges, in signatures and references."""

import contextlib
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scellis.entities.checks.references import check_reference
from scellis.entities.checks.signatures import signature_faults
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.sizes import evaluate
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.cases.extents import extent_of
from scellis.proofs.cases.generating import base_cases
from scellis.runtime.oracle import evaluating as oracle

from support.ops import bind_arrays, make_op, on_oracle, ports

TIMES = {"name": "times", "type": "ints", "range": [0, None]}
PAIR = {"name": "pair", "type": "ints", "length": 2, "default": [1, 2]}
MODE = {"name": "mode", "type": "string", "choices": ["up", "down"], "default": "up"}
AXIS = {"name": "axis", "type": "int", "default": 0}
CUT = ["*A", {"name": "N", "axis": "axis"}, "*B"]
TILE = make_op(
    {"x": ["*S"]}, ["*O"], attrs=[TIMES], let={"O": "S * times"}, where=["len(times) == len(S)"]
)
TILED = "out[i] = x[ravel(unravel(i, O) % S, S)]"
LISTED = make_op(
    {"x": ["*S"], "y": {"shape": CUT, "optional": True}}, ["*S"], attrs=[PAIR, MODE, AXIS]
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[S, 1, none] * 2", (4, 6, 8, 2)),
        ("S[[2, -3]] + S[-1]", (8, 6)),
        ("put(S, [0, -1], 9)", (9, 3, 9)),
        ("keep(S, S != 3)", (2, 4)),
        ("count([1, 1, 2], range(3))", (0, 2, 1)),
        ("[len(S), sum(S), prod(none), all(S > 2), any(S > 3)]", (3, 9, 1, 0, 1)),
        ("[default(none, S), default(S, [7])]", (2, 3, 4, 2, 3, 4)),
        ("[unravel(23, S), ravel([1, 0, 2], S), ravel([0, 3, 0], S)]", (1, 2, 3, 14, -1)),
        ("where(mode == 'up', 1, 2) + (mode != \"up\")", 3),
    ],
)
def test_integer_expressions(text, value):
    assert evaluate(text, {"S": (2, 3, 4), "none": None, "mode": "down"}) == value


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), max_size=5))
def test_one_reference_serves_every_rank(pairs):
    shape, times = [size for size, _ in pairs], [count for _, count in pairs]
    x = np.random.default_rng(0).normal(size=shape)
    got = on_oracle(TILE, TILED, {"times": times}, x=x)
    np.testing.assert_array_equal(got, np.tile(x, times), strict=True)


def test_a_proof_covers_several_ranks_and_serves_other_attr_values():
    cases = base_cases(TILE, "f32", [], partial(cost_of, TILE, TILED), generated=True)
    assert {len(case.binding.lists["S"]) for case in cases} == {1, 3, 4}
    tried = {case.binding.attrs["times"] for case in cases}
    call = bind_arrays(TILE, {"x": np.ones((2, 1, 2))}, {"times": [5, 6, 1]})
    assert call.attrs["times"] not in tried
    extents = (extent_of(TILE, case.binding, None) for case in cases)
    assert any(each.holds(extent_of(TILE, call, None)) for each in extents)


def test_strings_and_list_attrs_reach_shapes_and_references():
    op = make_op({"x": ["N"]}, ["M"], attrs=[PAIR, MODE], let={"M": "(N - pair[0]) / pair[-1]"})
    text = 'out[i] = x[pair[0] + i * pair[1]] * where(mode == "down", -M, M)'
    got = on_oracle(op, text, {"pair": [2, 3], "mode": "down"}, x=np.arange(9.0))
    assert got.tolist() == [-4, -10]


def test_an_attr_chooses_the_dtype_of_one_of_several_outputs():
    chosen = {"shape": ["N"], "dtype": ["i32", "bool"], "dtype_from": "to"}
    outputs = ports({"low": chosen, "rest": ["N"]}, "f32")
    op = make_op({"x": ["N"]}, outputs=outputs, attrs=[{"name": "to", "type": "dtype"}])
    assert not list(signature_faults(op))
    arrays = {"x": np.array([2.5, 0])}
    for dtype, want in (("i32", np.int32([2, 0])), ("bool", np.array([True, False]))):
        binding = bind_arrays(op, arrays, {"to": dtype})
        got = oracle.evaluate(op, "low = x; rest = x - low", binding, arrays)
        np.testing.assert_array_equal(got["low"], want, strict=True)
        np.testing.assert_array_equal(got["rest"], arrays["x"] - want)


@given(st.integers(0, 40), st.integers(-2, 2), st.sampled_from([7, 1 << 20]))
def test_a_range_may_use_outer_indices(length, shift, elements):
    op, x = make_op({"x": ["...", "N"]}, ["...", "N"]), np.random.default_rng(0).random((2, length))
    ends = [max(n + shift, 0) for n in range(length)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(oracle, "_SLICE_ELEMENTS", elements)
        shared = on_oracle(op, f"out[..., n] = sum[k < min(n + {shift}, N)](x[..., k])", x=x)
        own = on_oracle(op, f"out[..., n] = sum[k < min(n + {shift}, N)](x[..., k] * n)", x=x)
    want = np.array([[row[:end].sum() for end in ends] for row in x])
    np.testing.assert_allclose(shared, want)
    np.testing.assert_allclose(own, want * np.arange(length))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"let": {"a": "b", "b": "a + 1"}}, "cycle"),
        ({"let": {"x": "1"}}, "not a free name"),
        ({"let": {"batch": "1"}}, "reserved"),
        ({"let": {"S_0": "1"}}, "part of a list"),
        ({"let": {"a": "len(3)"}}, "`len` takes a list"),
        ({"let": {"a": "1", "b": "a[0]"}}, "no list"),
        ({"let": {"a": "default(S + 1, S)"}}, "an attr's name"),
        ({"out": ["S"]}, "is a list, but a number is needed"),
        ({"out": ["*a"], "let": {"a": "1"}}, "is a number"),
        ({"out": ["*S + 1"]}, "a name follows"),
        ({"inputs": {"x": ["*S", "*T"]}}, "where one list ends"),
        ({"inputs": {"x": ["...", "*S"]}}, 'both "..." and a list'),
        ({"inputs": {"x": ["*S", CUT[1]]}, "attrs": [AXIS]}, "an axis only as"),
        ({"attrs": [MODE], "where": ["mode == 'left'"]}, "never 'left'"),
        ({"attrs": [MODE], "where": ["mode + 1"]}, "only be compared"),
        ({"attrs": [PAIR | {"default": [1]}]}, "must list 2 integers"),
        ({"attrs": [AXIS | {"length": 2}]}, "`length` is for"),
        ({"out": {"shape": ["*S"], "dtype_from": "axis"}, "attrs": [AXIS]}, "of type `dtype`"),
    ],
)
def test_a_wrong_signature_is_a_fault(fields, words):
    faults = signature_faults(make_op(**{"inputs": {"x": ["*S"]}, "out": ["*S"]} | fields))
    assert any(words in fault.message for fault in faults)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("x[S]", "a list stands where a number is needed"),
        ("pair[2]", "outside a list of 2"),
        ("mode == 'left'", "never 'left'"),
        ("mode", "only be compared"),
        ("sum(range(i))", "needs constants"),
        ("ravel(S)", "takes a list, then a list"),
        ("A[0]", "beside an axis"),
    ],
)
def test_a_wrong_reference_is_refused(value, words):
    with pytest.raises(ScellisError, match=words) as refusal:
        check_reference(LISTED, f"out[i] = {value}", "f.ref")
    assert (refusal.value.problems[0].code, refusal.value.problems[0].line) == ("record", 1)


def _compound(inner):
    forms = ["({} + {})", "({} / {})", "({} == {})", "[{}, {}]", "S[{}] * {}", "range({}) - {}"]
    forms += [f"{name}({{}}, {{}})" for name in ("ravel", "unravel", "count", "keep", "default")]
    forms += ["put(S, {}, {})", "prod({}) + len({})", "sum[k < {}]({})", "like({}, {})"]
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


LEAVES = st.sampled_from(["S", "S", "pair", "[]", "i", "0", "-1", "5", "2.5", "mode", "'up'"])


@settings(max_examples=400)
@given(st.recursive(LEAVES, _compound, max_leaves=5), st.integers(0, 3))
def test_any_list_expression_is_refused_or_has_a_value(text, rank):
    x = np.ones((2,) * rank)
    with contextlib.suppress(ScellisError):
        assert on_oracle(LISTED, f"out[i] = sum([{text}])", x=x).shape == x.shape
    op = make_op({"x": ["*S"]}, ["*O"], attrs=[PAIR, MODE], let={"O": text})
    if not list(signature_faults(op)):
        with contextlib.suppress(ScellisError):
            binding = bind_arrays(op, {"x": x})
            assert binding.outputs["out"].shape == binding.lists["O"]
