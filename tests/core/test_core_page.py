"""docs/core.md against the sealed records."""

import json
import re

from msgspec import UNSET

from scellis.proofs.cases.settings import kernel_dtypes

from support.authoring import FIXTURES
from support.core_ops import core_ops
from support.onnx_cases import Reason

PAGE = FIXTURES.parent / "docs/core.md"
DTYPE_GROUPS = {
    ("f32", "f16"): "floats",
    ("f32", "f16", "i32", "u32"): "numbers",
    ("f32", "f16", "i32", "u32", "bool"): "all",
}


def rows_under(heading):
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows[2:]]


def cells_of(op):
    dtypes = kernel_dtypes(op)
    defaults = ("" if a.default is UNSET else f"={json.dumps(a.default)}" for a in op.attrs)
    return [
        ", ".join(f"`{port.name}{'?' * port.optional}`" for port in op.inputs),
        DTYPE_GROUPS.get(dtypes, ", ".join(dtypes)),
        ", ".join(f"`{a.name}{default}`" for a, default in zip(op.attrs, defaults, strict=True)),
        {"elementwise": "rule", "graph": "graph", "none": "none"}[op.gradients.kind],
    ]


def test_the_table_has_every_op_as_its_record_has_it():
    listed = {
        name: cells for ops, *cells in rows_under("Ops") for name in re.findall(r"`(\w+)`", ops)
    }
    assert listed == {name: cells_of(op) for name, op in core_ops().items()}


def test_it_lists_the_reasons_for_leaving_out_an_onnx_case():
    assert [row[0] for row in rows_under("ONNX conformance")] == [each.value for each in Reason]
