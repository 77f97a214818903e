"""A run gives the reference's result where a value inside the kernel leaves the range of f32."""

import numpy as np
import pytest

from scellis.engine.run import Engine
from scellis.runtime.dtypes import NUMPY_DTYPES

from support.closures import closure_from
from support.proving import OP, each_output, op_closure, prover  # noqa: F401

# ruff: noqa: F811

ROWS = {"a": ["...", "N"]}
LOG_SUM_EXP = "out[...] = log(sum[k](exp(a[..., k])))"
COSINE = "out[...] = a[..., 0] / sqrt(sum[k](a[..., k] ** 2))"
NAIVE = each_output(
    "var s = 0.0; for (var k = 0u; k < p.N; k++) { s += exp(a[i * p.N + k]); } out[i] = log(s);"
)


@pytest.fixture(scope="module")
def engine(adapter, tmp_path_factory):
    shared = Engine("webgpu", receipts=tmp_path_factory.mktemp("receipts"))
    yield shared
    shared.close()


def check_runs(engine, closure, calls, attrs=None, *, name="a", dtype="f32"):
    for row, want, kernel in calls:
        result = engine.run(closure, OP, {name: np.array([row], NUMPY_DTYPES[dtype])}, attrs)
        assert result.outputs["out"].ravel()[0] == pytest.approx(want, rel=1e-5, abs=0)
        assert result.calls[0].kernel == kernel
        assert any("range of f32" in note for note in result.notes) == (kernel == "reference")


@pytest.mark.parametrize(("kernel", "name"), [(None, "generated"), (NAIVE, "user/t/fast")])
def test_exponentials_get_only_inputs_that_they_can_hold(engine, tmp_path, kernel, name):
    closure = op_closure(
        tmp_path, LOG_SUM_EXP, kernel, inputs=ROWS, tolerance={"class": "standard"}
    )
    rows = {
        name: [[1, 2], [60, -60], [-np.inf, 3]],
        "reference": [[100, 100], [-87, -88], [-200, -np.inf]],
    }
    calls = [(row, np.logaddexp(*row), by) for by, each in rows.items() for row in each]
    check_runs(engine, closure, calls)


def test_squares_neither_overflow_nor_vanish(engine, tmp_path):
    sizes = {1: "generated", 1e10: "generated", 1e20: "reference", 1e-25: "reference"}
    calls = [([3 * size, 4 * size], 0.6, by) for size, by in sizes.items()]
    check_runs(engine, op_closure(tmp_path, COSINE, inputs=ROWS), calls)


def test_a_loss_costs_only_the_calls_that_have_it(engine, tmp_path):
    closure = op_closure(tmp_path, "out[...] = sqrt(sum[k](a[..., k] ** 2))", inputs=ROWS)
    calls = [([3e15, 4e15], 5e15, "generated"), ([3e20, 4e20], 5e20, "reference")]
    check_runs(engine, closure, calls)


@pytest.mark.parametrize("factor", ["a[..., k]", "abs(a[..., k])"])
def test_a_product_that_vanishes_unseen_is_left_to_the_oracle(engine, tmp_path, factor):
    closure = op_closure(tmp_path, f"out[...] = prod[k]({factor}) ** (1 / N)", inputs=ROWS)
    calls = [([1e-3] * 50, 1e-3, "reference"), ([0.01] * 32, 0.01, "reference")]
    check_runs(engine, closure, [*calls, ([2, 8], 4, "generated")])


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_product_may_vanish_halfway(engine, tmp_path, dtype):
    closure = op_closure(tmp_path, "out[...] = prod[k](a[..., k])", inputs=ROWS, dtype=dtype)
    calls = [([1 / 128] * 32 + [128] * 32, 1, "reference"), ([0.5] * 4, 1 / 16, "generated")]
    check_runs(engine, closure, calls, dtype=dtype)


def test_a_reducer_may_overflow_halfway(engine, tmp_path):
    record = "{name: user/t/op, version: 1, summary: A product, taxonomy: webir.reducer, "
    record += "combine: a * b, identity: 1, dtype: f32, laws: [associative, commutative]}"
    calls = [([1e30, 1e30, 1e-30, 1e-30], 1, "reference"), ([2, 3, 4], 24, "generated")]
    check_runs(engine, closure_from(tmp_path, {"op.yaml": record}), calls, name="x")


def test_each_call_is_judged_by_its_own_attrs(engine, tmp_path):
    reference = "out[...] = sum[k](abs(a[..., k]) ** p) ** (1 / p)"
    attrs, standard = [{"name": "p", "type": "float", "default": 1}], {"class": "standard"}
    closure = op_closure(tmp_path, reference, inputs=ROWS, attrs=attrs, tolerance=standard)
    rows = [[0.01, 0.02], [100, 200]]
    check_runs(engine, closure, [(row, np.hypot(*row), "generated") for row in rows], {"p": 2})
    check_runs(engine, closure, [(row, row[1], "reference") for row in rows], {"p": 30})


@pytest.mark.parametrize(
    ("formula", "usual", "row", "far", "want"),
    [
        ("log(sum[k](exp(tanh(a[..., k]) / t)))", 1, [0, 50], 0.01, 100),
        ("sum[k](t ** -k * a[..., k]) / sum[k < N](t ** -k)", 1, [1] * 200, 0.5, 1),
        ("sum[k](exp(t * k) * a[..., k]) / sum[k < N](exp(t * k))", 1e-4, [1] * 200, 0.5, 1),
    ],
)
def test_an_attr_alone_can_overflow(engine, tmp_path, formula, usual, row, far, want):
    attrs = [{"name": "t", "type": "float", "default": usual}]
    fields = {"inputs": ROWS, "attrs": attrs, "tolerance": {"class": "standard"}}
    closure = op_closure(tmp_path, f"out[...] = {formula}", **fields)
    check_runs(engine, closure, [(row, want, "reference")], {"t": far})
    assert engine.run(closure, OP, {"a": np.array([row], "f")}).calls[0].kernel == "generated"


def test_a_product_that_the_device_flushes_fails_no_proof(prover, tmp_path):
    reference = "out[...] = log(prod[k](0.75 + tanh(a[..., k]) / 5))"
    [receipt] = prover.prove(op_closure(tmp_path, reference, inputs=ROWS), [OP])
    assert receipt.passed and receipt.overflows


def test_integers_overflow_too(engine, tmp_path):
    outputs = [{"name": "out", "dtype": ["f32"], "shape": ["..."]}]
    reference = "out = exp(a / 2) / sqrt(1 + exp(a))"
    closure = op_closure(tmp_path, reference, dtype="i32", outputs=outputs)
    calls = [([100], 1, "reference"), ([0], 0.5**0.5, "generated")]
    check_runs(engine, closure, calls, dtype="i32")


def scripted(folder, reference, statement, **fields):
    return op_closure(
        folder, reference, each_output(f"let v = a[i]; {statement}"), file="op.ref.js", **fields
    )


@pytest.mark.parametrize(
    ("reference", "statement", "inputs"),
    [
        ("return Math.log(1 + Math.exp(a));", "out[i] = log(1 + exp(v));", None),
        (
            "return a.reduce((all, each) => all * each, 1);",
            "var s = 1.0; for (var k = 0u; k < p.N; k++) { s *= a[i * p.N + k]; } out[i] = s;",
            ROWS,
        ),
    ],
)
def test_with_no_formula_a_loss_on_ordinary_inputs_fails_the_proof(
    prover, tmp_path, reference, statement, inputs
):
    closure = scripted(tmp_path, reference, statement, inputs=inputs)
    [receipt] = prover.prove(closure, [OP])
    assert not receipt.passed and "leaves the range of f32" in receipt.reason


def test_with_no_formula_a_kernel_gets_only_sizes_that_were_proven(engine, tmp_path):
    closure = scripted(tmp_path, "return a * a / a;", "out[i] = v * v / v;")
    check_runs(engine, closure, [([1e-24], 1e-24, "reference"), ([3], 3, "user/t/fast")])


def test_a_value_that_the_device_flushes_fails_no_proof(engine, tmp_path):
    calls = [([-1], -1.3132617, "generated"), ([-95], -95, "reference")]
    check_runs(engine, op_closure(tmp_path, "out = log(sigmoid(a))"), calls)


@pytest.mark.parametrize(
    "reference", ["out = a / (1 + exp(-a))", "out = a * tanh(log(1 + exp(a)))", "out = sin(a * 3)"]
)
def test_a_harmless_overflow_and_rounding_cost_nothing(prover, tmp_path, reference):
    [receipt] = prover.prove(op_closure(tmp_path, reference), [OP])
    assert receipt.passed and not receipt.overflows
