"""Only an op whose reference is elementwise may be `loose`, whatever taxonomy it claims."""

import json

import pytest
from msgspec.structs import replace

from scellis.entities.checks.authoring import check_sealed
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Tolerance

from support.closures import closure_from

SQUARE, ROW = ["...", "N", "N"], ["...", "N"]
PAIR = ["...", 2, 2]
MATMUL = "out[..., i, j] = sum[k](a[..., i, k] * b[..., k, j])"
UNROLLED = "out[..., i, j] = a[..., i, 0] * b[..., 0, j] + a[..., i, 1] * b[..., 1, j]"


def closure(folder, reference, shape, level="loose", category="elementwise"):
    record = {
        "name": "user/t/op",
        "version": 1,
        "summary": "An op under test",
        "taxonomy": f"webir.op.{category}",
        "inputs": [{"name": name, "dtype": ["f32"], "shape": shape} for name in "ab"],
        "outputs": [{"name": "out", "dtype": ["f32"], "shape": shape}],
        "tolerance": {"class": level},
        "determinism": {"prod": "deterministic"},
        "gradients": {"kind": "none", "reason": "Not under test"},
    }
    file = "op.ref.js" if "return" in reference else "op.ref"
    return closure_from(folder, {"op.yaml": json.dumps(record), file: reference})


@pytest.mark.parametrize(
    ("reference", "shape", "shown"),
    [
        (MATMUL, SQUARE, "a contraction"),
        ("let t = a[..., i, k] * b[..., k, j]\nout[..., i, j] = sum[k](t)", SQUARE, "contraction"),
        ("let d = sum[k](a[..., k] * b[..., k])\nout[..., i] = tanh(d) + a[..., i]", ROW, "contr"),
        ("out[..., i] = sum[i](a[..., i] * b[..., i])", ROW, "a contraction"),
        ("out[..., i] = sum[k](exp(log(a[..., k]) + log(b[..., k])))", ROW, "a contraction"),
        (UNROLLED, PAIR, "a contraction: an element of 'out' reads 2 elements of 'a'"),
        ("out[..., i] = a[..., i] / max[k](b[..., k])", ROW, "a reduction"),
        ("out[..., i] = a[..., i] + a[..., (i + 1) % N] + b[..., i]", ROW, "a stencil"),
        ("out[..., i, j] = a[..., j, i]", SQUARE, "a layout op"),
        ("out[..., i] = a[..., b[..., i]]", ROW, "a layout op"),
        ("return a.map((row) => b.map((_, j) => row[0] * b[0][j]));", SQUARE, "whole rows of 'a'"),
    ],
)
def test_a_claim_of_elementwise_does_not_make_an_op_loose(tmp_path, reference, shape, shown):
    with pytest.raises(ScellisError, match=f"only an elementwise op can be loose.*{shown}") as got:
        closure(tmp_path / "loose", reference, shape)
    assert got.value.code == "record"
    assert closure(tmp_path / "standard", reference, shape, "standard").nodes


@pytest.mark.parametrize(
    ("reference", "shape"),
    [
        ("out = a * b + a * a", ["..."]),
        ("out[..., i, j] = pow(a[..., i, j], b[..., i, j]) + i", SQUARE),
        ("out = sum[k < 8](pow(a, k) * b)", ["..."]),
        ("return Math.pow(a, b);", ["..."]),
    ],
)
def test_an_elementwise_op_may_be_loose(tmp_path, reference, shape):
    node = closure(tmp_path, reference, shape).nodes["user/t/op@1"]
    assert node.entity.record.tolerance.level == "loose"


def test_a_contraction_that_says_so_is_not_loose_either(tmp_path):
    with pytest.raises(ScellisError, match="loose is too loose for the category contraction"):
        closure(tmp_path, MATMUL, SQUARE, category="contraction")


def test_the_check_of_the_gates_refuses_one_that_was_sealed_by_other_means(tmp_path):
    honest = closure(tmp_path, MATMUL, SQUARE, "standard")
    entity = honest.nodes["user/t/op@1"].entity
    check_sealed(entity, honest.read)
    record = replace(entity.record, tolerance=Tolerance(level="loose"))
    with pytest.raises(ScellisError, match="this is a contraction"):
        check_sealed(replace(entity, record=record), honest.read)
