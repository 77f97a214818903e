"""Small ops for tests of the grammars."""

import msgspec
import numpy as np

from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.checks.references import check_reference
from scellis.entities.checks.signatures import signature_faults
from scellis.entities.schema.records import Op
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.oracle.evaluating import evaluate

ANY = ["..."]
DTYPE_NAMES = {dtype: name for name, dtype in NUMPY_DTYPES.items()} | {np.dtype(float): "f32"}


def ports(shapes, dtype):
    """`shapes` maps a name to its shape, or to the fields of its port."""
    fields = {name: s if isinstance(s, dict) else {"shape": s} for name, s in shapes.items()}
    return [{"name": name, "dtype": [dtype], **each} for name, each in fields.items()]


def make_op(inputs, out=ANY, dtype="f32", **fields):
    record = {
        "name": "user/t/f",
        "version": 1,
        "summary": "A test op",
        "taxonomy": "webir.op.elementwise",
        "inputs": ports(inputs, dtype),
        "outputs": ports({"out": out}, dtype),
        "tolerance": {"class": "tight"},
        "determinism": {"prod": "deterministic"},
        "gradients": {"kind": "none", "reason": "A test"},
    }
    return msgspec.convert(record | fields, Op)


def bind_arrays(op, arrays, attrs=None):
    types = {name: TensorType(DTYPE_NAMES[each.dtype], each.shape) for name, each in arrays.items()}
    return bind(op, types, attrs)


def on_oracle(op, text, attrs=None, **arrays):
    assert not list(signature_faults(op))
    check_reference(op, text, "f.ref")
    return evaluate(op, text, bind_arrays(op, arrays, attrs), arrays)["out"]
