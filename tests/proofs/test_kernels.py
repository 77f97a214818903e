"""Honest kernels pass, and wrong ones fail for the right cause, on a real device."""

import re

import pytest

from scellis.proofs.receipts import problems_of

from support.authoring import FIXTURES
from support.closures import closure_of
from support.proving import OP, each_output, op_closure, prover  # noqa: F401

# ruff: noqa: F811

SWISH = "out = a / (1 + exp(-a))"
STABLE = "let x = a[i]; let y = x / (1.0 + exp(-max(x, -80.0)));"
LOG1P = (
    "let x = abs(a[i]); let z = x / (2.0 + x); let q = z * z;"
    "out[i] = select(log(1.0 + x), 2.0 * z * (1.0 + q * (1.0 / 3.0 + q / 5.0)), x < 0.2);"
)
ROWS = {"inputs": {"a": ["...", "N"]}}
ROW_MAX = "out[...] = max[k](a[..., k])"
MATRICES = {"inputs": {"a": ["M", "K"], "b": ["K", "N"]}, "out": ["M", "N"]}
PRODUCT = "out[m, n] = sum[k](a[m, k] * b[k, n])"
SLOPE = {"attrs": [{"name": "alpha", "type": "float", "default": 0.01}]}
LEAKY = "out = where(a > 0, a, alpha * a)"


def swish(store="out[i] = y;", **options):
    return SWISH, each_output(STABLE + store, **options), {}


def row_max(start="a[i * p.N]", loop="var k = 0u; k < p.N; k++"):
    body = f"var m = {start}; for ({loop}) {{ m = max(m, a[i * p.N + k]); }} out[i] = m;"
    return ROW_MAX, each_output(body), ROWS


def product(left="a[i / p.N * p.K + k]", right="b[k * p.N + i % p.N]"):
    body = f"var s = 0.0; for (var k = 0u; k < p.K; k++) {{ s += {left} * {right}; }} out[i] = s;"
    return PRODUCT, each_output(body), MATRICES


NAIVE_SOFTMAX = (
    "let top = max[k](a[..., k])\n"
    "out[..., n] = exp(a[..., n] - top) / sum[k](exp(a[..., k] - top))",
    each_output(
        "let row = i / p.N * p.N; var top = a[row]; var total = 0.0;"
        "for (var k = 0u; k < p.N; k++) { top = max(top, a[row + k]); }"
        "for (var k = 0u; k < p.N; k++) { total += exp(a[row + k] - top); }"
        "out[i] = exp(a[i] - top) / total;"
    ),
    ROWS | {"out": ["...", "N"]},
)

HONEST = {
    "softmax with a loop for each output": NAIVE_SOFTMAX,
    "swish": swish(),
    "log1p by a series near zero": ("out = log1p(abs(a))", each_output(LOG1P), {}),
    "row maximum": row_max(),
    "matrix product": product(),
    "leaky": (LEAKY, each_output("out[i] = select(p.alpha * a[i], a[i], a[i] > 0.0);"), SLOPE),
}

WRONG = {
    "zeros": (swish("out[i] = 0.0;"), "mismatch"),
    "off by 0.01 %": (swish("out[i] = y * 1.0001;"), "mismatch"),
    "log1p that loses small values": (
        ("out = log1p(abs(a))", each_output("out[i] = log(1.0 + abs(a[i]));"), {}),
        "tiny",
    ),
    "clamped at 50": (swish("out[i] = min(y, 50.0);"), "wide"),
    "clamped at a million": (swish("out[i] = min(y, 1e6);"), "huge"),
    "cut off below -8": (swish("out[i] = select(y, 0.0, x < -8.0);"), "wide"),
    "wrong at zero": (swish("out[i] = select(y, 0.5, x == 0.0);"), "zeros"),
    "wrong far in": (swish("out[i] = select(y, x, i > 1000000u);"), "mismatch"),
    "dropped tail": (swish(guard="i >= p.outNumel / 4u * 4u"), "never wrote"),
    "no bounds guard": (swish(guard="false"), "past the end"),
    "adds to old contents": (swish("out[i] += y;"), "never wrote|is nan"),
    "wrong in f16": (
        ("out = a * a", each_output("out[i] = a[i] * a[i] * 1.01h;"), {"dtype": "f16"}),
        "mismatch",
    ),
    "syntax error": (swish("out[i] = ;"), r"doesn't compile \(line \d+\)"),
    "maximum from zero": (row_max(start="0.0"), "mismatch"),
    "maximum skips the last": (row_max(loop="var k = 0u; k + 1u < p.N; k++"), "mismatch"),
    "maximum stops at 4096": (row_max(loop="var k = 0u; k < min(p.N, 4096u); k++"), "x4099"),
    "product in f16": (product(left="quantizeToF16(a[i / p.N * p.K + k])"), "mismatch"),
    "product of square matrices": (product(left="a[i / p.N * p.M + k]"), "mismatch"),
    "hard-coded default": (
        (LEAKY, each_output("out[i] = max(a[i], 0.01 * a[i]);"), SLOPE),
        "alpha",
    ),
    "finite where undefined": (
        ("out = sqrt(a)", each_output("out[i] = sqrt(abs(a[i]));"), {}),
        "no finite value",
    ),
    "constant reference": (("out = a * 0", each_output("out[i] = 0.0;"), {}), "vacuous"),
    "all-NaN reference": (("out = sqrt(-1 - a * a)", None, {}), "vacuous"),
}


def prove(prover, folder, reference, kernel, options):
    (receipt,) = prover.prove(op_closure(folder, reference, kernel, **options), [OP])
    return receipt


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_passes(prover, tmp_path, name):
    receipt = prove(prover, tmp_path, *HONEST[name])
    assert receipt.outcome in {"passed", "skipped"}, receipt.reason


@pytest.mark.parametrize("name", ["laplacian", "rotary", "rms_norm", "tiled_matmul"])
def test_a_fixture_kernel_passes(prover, name):
    (receipt,) = prover.prove(closure_of(FIXTURES / "numerics"), [f"user/nums/{name}@1"])
    assert receipt.outcome in {"passed", "skipped"}, receipt.reason
    if name == "rotary":
        assert max(extent.sizes["T"] for extent in receipt.envelope) > 4096


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_fails(prover, tmp_path, name):
    subject, sign = WRONG[name]
    receipt = prove(prover, tmp_path, *subject)
    assert receipt.outcome == "failed"
    assert re.search(sign, f"{receipt.failures[0].cause} {receipt.failures[0]}")


def test_a_failure_names_the_case_the_element_and_the_bound(prover, adapter, tmp_path):
    (problem,) = problems_of([prove(prover, tmp_path, *WRONG["clamped at 50"][0])])
    assert problem.code == "conformance"
    assert f"user/t/op::forward[{adapter.backend}-f32-257-wide]" in problem.message
    assert re.search(
        r"out\[\d+\] is 50, but the reference gives 9\S+ ± \S+ for a = 9", problem.message
    )


def test_a_compile_error_names_the_file_and_line(prover, tmp_path):
    (problem,) = problems_of([prove(prover, tmp_path, *WRONG["syntax error"][0])])
    assert (problem.file, problem.line) == ("fast.wgsl", 8)
    assert "::forward" not in problem.message


@pytest.mark.parametrize("example", ["ada", "stencil"])
def test_the_examples_pass(prover, adapter, shared, example):
    if "llvmpipe" not in adapter.adapter:
        pytest.skip("the Mish example overflows on other drivers")
    closure = closure_of(shared / "examples" / example)
    own = [pin for pin, node in closure.nodes.items() if node.origin == "workspace"]
    receipts = prover.prove(closure, own)
    assert len(receipts) == 2
    assert problems_of(receipts) == []
