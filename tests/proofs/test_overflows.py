"""A run gives the reference's result where a value inside the kernel leaves the range of f32."""

import numpy as np
import pytest

from scellis.engine.run import Engine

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


def check_runs(engine, closure, calls):
    for row, want, kernel in calls:
        result = engine.run(closure, OP, {"a": np.array([row], "f")})
        assert result.outputs["out"].ravel()[0] == pytest.approx(want, rel=1e-5)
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


def test_a_loss_that_shows_costs_only_the_calls_that_have_it(engine, tmp_path):
    closure = op_closure(tmp_path, "out[...] = sqrt(sum[k](a[..., k] ** 2))", inputs=ROWS)
    calls = [([3e15, 4e15], 5e15, "generated"), ([3e20, 4e20], 5e20, "reference")]
    check_runs(engine, closure, calls)


def test_a_product_that_vanishes_unseen_is_left_to_the_oracle(engine, tmp_path):
    closure = op_closure(tmp_path, "out[...] = prod[k](abs(a[..., k])) ** (1 / N)", inputs=ROWS)
    check_runs(engine, closure, [([1e-3] * 50, 1e-3, "reference")])


def test_a_value_that_the_device_flushes_fails_no_proof(engine, tmp_path):
    calls = [([-1], -1.3132617, "generated"), ([-95], -95, "reference")]
    check_runs(engine, op_closure(tmp_path, "out = log(sigmoid(a))"), calls)


@pytest.mark.parametrize(
    "reference", ["out = a / (1 + exp(-a))", "out = a * tanh(log(1 + exp(a)))", "out = sin(a * 3)"]
)
def test_a_harmless_overflow_and_rounding_cost_nothing(prover, tmp_path, reference):
    [receipt] = prover.prove(op_closure(tmp_path, reference), [OP])
    assert receipt.passed and receipt.overflow.reach is None
    assert not receipt.overflow.is_watched("a:f32")
