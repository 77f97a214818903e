"""Core's ops under a user's name, held to their origins."""

import numpy as np

from scellis.entities.schema.records import Op
from scellis.packs.builtins import core
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.settings import kernel_dtypes, usual_setting
from scellis.runtime.dtypes import NUMPY_DTYPES


def core_ops():
    entities = (core().releases[pin].entity for pin in core().newest.values())
    return [entity.as_op for entity in entities if isinstance(entity.record, Op)]


def some_call(op, dtype):
    calls, random = Calls(op, usual_setting(op, dtype)), np.random.default_rng(2)
    binding, inputs = calls.near((3,), dict.fromkeys(calls.symbols, 5)), {}
    for name, view in binding.inputs.items():
        values = random.uniform(-3 if view.dtype != "u32" else 0, 3, view.shape)
        values = np.clip(values, *binding.domains.get(name, (-3, 3)))
        inputs[name] = np.asarray(values > 0 if view.dtype == "bool" else values)
        inputs[name] = inputs[name].astype(NUMPY_DTYPES[view.dtype])
    return inputs, binding.attrs


def assert_same_outputs(workspace, op, fork):
    """Bit for bit, at each dtype, and from the same kind of kernel."""
    origin, copy = workspace.load(op.pin), workspace.load(fork)
    for dtype in kernel_dtypes(op):
        theirs, ours = (each.execute(*some_call(op, dtype)) for each in (origin, copy))
        assert ours.calls[0].ref == fork and ours.outputs.keys() == theirs.outputs.keys()
        assert (ours.calls[0].kernel == "reference") == (theirs.calls[0].kernel == "reference")
        for name, want in theirs.outputs.items():
            np.testing.assert_array_equal(ours.outputs[name], want, f"{fork} {dtype}", strict=True)
