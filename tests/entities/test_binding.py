import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.entities.calls.binding import (
    TensorType,
    bind,
    check_outputs,
    launch_names,
    scalar_dtype,
)
from scellis.entities.checks.signatures import dispatch_faults, signature_faults
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import FunctionBlock
from scellis.runtime.oracle.evaluating import to_abi

from support.ops import ANY, make_op, ports

FLOAT = ["f32", "f16"]
ALONG = ["...", {"name": "N", "axis": "axis"}]
AXES = [{"name": "axis", "type": "axes", "default": None}, {"name": "keep", "type": "bool"}]
MATMUL = make_op({"a": ["...", "M", "K"], "b": ["...", "K", "N"]}, ["...", "M", "N"])
REDUCE = make_op({"x": ALONG}, ["...", {"axis": "axis", "keep": "keep"}], attrs=AXES)
SHARED = {"shape": ANY, "dtype": FLOAT}
PAIR = make_op({"a": SHARED, "b": SHARED}, SHARED)
CROP = make_op(
    {"x": ["H"]}, ["(H - 2) / step"], attrs=[{"name": "step", "type": "int"}], where=["H % 2 == 1"]
)


def f32(*shape):
    return TensorType("f32", shape)


def block(inputs, outputs):
    record = {"name": "user/t/b", "version": 1, "summary": "", "taxonomy": "", "effects": []}
    fields = {"inputs": ports(inputs, "f32"), "outputs": ports(outputs, "f32")}
    return msgspec.convert(record | fields, FunctionBlock)


def test_leading_dimensions_broadcast_and_dispatch_sees_the_symbols():
    binding = bind(MATMUL, {"a": f32(5, 1, 2, 3), "b": f32(7, 3, 40)})
    assert binding.outputs["out"].shape == (5, 7, 2, 40)
    assert binding.inputs["b"].abi_shape == (5, 7, 3, 40)
    assert launch_names(binding, 4) == {"M": 2, "K": 3, "N": 40, "batch": 4, "outNumel": 320}


def test_expressions_round_down():
    assert bind(CROP, {"x": f32(9)}, {"step": 2.0}).outputs["out"].shape == (3,)


def test_ports_with_the_same_dtypes_share_one():
    half = TensorType("f16", (2,))
    assert bind(PAIR, {"a": half, "b": half}).outputs["out"].dtype == "f16"
    assert (scalar_dtype(PAIR, "b", {"a": half}), scalar_dtype(PAIR, "b", {})) == ("f16", "f32")


@given(st.lists(st.integers(0, 3), max_size=4), st.booleans(), st.data())
def test_axes_give_numpys_shapes_and_walks_visit_the_abis_order(shape, keep, data):
    some = st.sets(st.sampled_from(range(-len(shape), 0))).map(tuple) if shape else st.just(())
    axis = data.draw(st.none() | some)
    array = np.arange(math.prod(shape)).reshape(shape)
    binding = bind(REDUCE, {"x": f32(*shape)}, {"axis": axis, "keep": keep})
    assert binding.outputs["out"].shape == array.sum(axis, keepdims=keep).shape
    view = binding.inputs["x"]
    sizes, strides = [size for size, _ in view.walk()], [stride for _, stride in view.walk()]
    visited = [np.dot(position, strides) for position in np.ndindex(*sizes)]
    assert visited == to_abi(array, view).ravel().tolist()
    assert not view.is_plain or visited == sorted(visited)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "words"),
    [
        (MATMUL, {"a": f32(2, 3), "b": f32(4, 5)}, {}, "'b' .* 4 where K is 3 in 'a'"),
        (MATMUL, {"a": f32(3), "b": f32(3, 5)}, {}, "'a' .* at least 2"),
        (MATMUL, {"a": f32(2, 1, 1), "b": f32(3, 1, 1)}, {}, "can't broadcast"),
        (MATMUL, {"a": f32(1, 1), "c": f32(1, 1)}, {}, "no input 'c'(.|\n)*needs the input 'b'"),
        (PAIR, {"a": f32(), "b": TensorType("f16", ())}, {}, "shares its dtype with 'a'"),
        (PAIR, {"a": f32(), "b": "text"}, {}, "must be a tensor of f32 or f16"),
        (REDUCE, {"x": f32(2)}, {"axis": 1, "keep": True}, "names axis 1"),
        (REDUCE, {"x": f32(2)}, {"axis": [0, -1], "keep": True}, "twice"),
        (REDUCE, {"x": f32(2)}, {"keep": 1}, "true or false"),
        (CROP, {"x": f32(4)}, {"step": 1}, "needs H % 2 == 1, which fails for H = 4"),
        (CROP, {"x": f32(1)}, {"step": 1}, "= -1 for H = 1"),
        (CROP, {"x": f32(3)}, {"step": 0}, "divides by zero"),
        (CROP, {"x": f32(3)}, {"step": 2**31}, "doesn't fit i32"),
        (CROP, {"x": f32(3)}, {"step": math.nan}, "must be an integer"),
    ],
)
def test_a_wrong_call_names_its_cause(op, inputs, attrs, words):
    with pytest.raises(ScellisError, match=words) as refusal:
        bind(op, inputs, attrs)
    assert refusal.value.code == "input"


def test_a_blocks_outputs_are_held_to_its_signature():
    record = block({"x": ["...", "N"]}, {"out": ["...", {"name": "K", "max": "2 * N"}]})
    binding = bind(record, {"x": f32(5, 3)})
    check_outputs(record, binding, {"out": f32(5, 6)})
    for wrong, words in [(f32(5, 7), "over its max of 6"), (f32(4, 6), r"inputs have \[5\]")]:
        with pytest.raises(ScellisError, match=words):
            check_outputs(record, binding, {"out": wrong})


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (make_op({"x": ["N", "..."]}), "only come first"),
        (make_op({"x": ["N"]}, ["M"]), "'M' is neither"),
        (make_op({"x": ["2 * D"]}, []), "'D' is neither"),
        (make_op({"x": ["N"]}, ["N * 0.5"]), "integer expression"),
        (make_op({"x": ["N"]}, ["N +"]), "ends too early"),
        (make_op({"x": ["N"]}, ["N" + " + 0" * 250]), "at most 1000"),
        (make_op({"x": ANY}, []), "exactly when"),
        (make_op({"x": ANY}, SHARED | {"dtype": ["f16", "i32"]}), "no required input chooses"),
        (make_op({"x": ALONG}), "not an attr of type"),
        (make_op({"x": ["batch"]}, []), "reserved"),
        (make_op({"N": ["N"]}, []), "used twice"),
        (make_op({"x y": ANY}), "not a name"),
        (make_op({"x": {"shape": ["N"], "optional": True}}, ["N"]), "required input"),
        (make_op({"x": ANY}, attrs=[{"name": "k", "type": "int", "default": 0.5}]), "an integer"),
        (block({"class": ANY}, {"out": ANY}), "reserved word"),
    ],
)
def test_a_wrong_signature_has_one_fault(record, words):
    [fault] = signature_faults(record)
    assert words in fault.message


def test_a_dispatch_may_name_only_what_a_call_gives():
    assert [fault.path for fault in dispatch_faults(("batch * M", "Q", 0), MATMUL)] == [(1,), (2,)]
