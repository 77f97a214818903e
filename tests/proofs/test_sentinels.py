"""A fold that starts at a value which inputs can pass fails its proof, or is kept from them."""

import math

import numpy as np
import pytest

from scellis.engine.run import Engine

from support.proving import OP, each_output, op_closure, prover  # noqa: F401

# ruff: noqa: F811

ROWS = {"a": ["...", "N"]}
IS_NAN = "(bitcast<u32>(f32(v)) << 1u) > 0xff000000u"


def fold(folder, name, start, dtype="f32", term="a[@]", inputs=ROWS):
    """Rows are long, so that values of both signs never leave a whole one past `start`."""
    better = f"v {'>' if name == 'max' else '<'} m" + f" || {IS_NAN}" * (dtype[0] == "f")
    step = f"let v = {term.replace('@', 'i * p.N + k')}; if ({better}) {{ m = v; }}"
    body = f"var m = {start}; for (var k = 0u; k < p.N; k++) {{ {step} }} out[i] = m;"
    reference = f"out[...] = {name}[k]({term.replace('@', '..., k')})"
    more = {"inputs": inputs, "dtype": dtype, "where": ["N > 40"]}
    return op_closure(folder, reference, each_output(body), **more)


@pytest.mark.parametrize(
    ("name", "start", "dtype"),
    [
        ("max", "-1e9f", "f32"),
        ("min", "1e11f", "f32"),
        ("max", "-1e4h", "f16"),
        ("max", "-2147483647i", "i32"),
        ("min", "0xfffffffeu", "u32"),
    ],
)
def test_a_start_among_ordinary_values_fails(prover, tmp_path, name, start, dtype):
    [receipt] = prover.prove(fold(tmp_path, name, start, dtype), [OP])
    assert receipt.outcome == "failed" and receipt.failures[0].case.endswith("_far]")


def test_a_start_that_only_a_product_passes_fails(prover, tmp_path):
    both = ROWS | {"b": ROWS["a"]}
    [receipt] = prover.prove(fold(tmp_path, "max", "-1e20f", "f32", "a[@] * b[@]", both), [OP])
    assert "a=low_far,b=high_far" in receipt.failures[0].case


@pytest.mark.parametrize(
    ("name", "start", "dtype", "values"),
    [
        ("max", "-1e30f", "f32", [-1e32, -math.inf]),
        ("min", "3.4e38f", "f32", [np.finfo("f").max, math.inf]),
        ("max", "-60000h", "f16", [-65504, -math.inf]),
    ],
)
def test_a_start_past_them_never_meets_a_masked_row(adapter, tmp_path, name, start, dtype, values):
    closure = fold(tmp_path / "workspace", name, start, dtype)
    engine = Engine("webgpu", receipts=tmp_path / "receipts")
    try:
        for value in (1, *values):
            row = np.full((1, 64), value, f"float{dtype[1:]}")
            result = engine.run(closure, OP, {"a": row})
            assert result.outputs["out"].tolist() == row[:, 0].tolist()
            assert result.calls[0].kernel == ("user/t/fast" if value == 1 else "generated")
    finally:
        engine.close()


@pytest.mark.parametrize(("dtype", "handles"), [("f32", True), ("f16", True), ("i32", None)])
def test_a_fold_that_starts_at_its_first_element_takes_all(prover, tmp_path, dtype, handles):
    [receipt] = prover.prove(fold(tmp_path, "max", "a[i * p.N]", dtype), [OP])
    assert (receipt.outcome, receipt.nonfinite) == ("passed", handles)
