"""ONNX's node test cases as calls of core's ops. Nothing here runs an op, so whether a case is
left out can't depend on whether it passes."""

import enum
import warnings
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from support.core_ops import core_ops, dtype_name


class Reason(enum.Enum):
    OP = "Core has no such op"
    DTYPE = "A dtype that the op doesn't take"
    ATTR = "An attribute that the op doesn't have"
    RANK = "A rank that the op doesn't take"
    ARITY = "Another number of inputs or outputs"


class LeftOutError(Exception):
    pass


class Call(NamedTuple):
    op: str
    inputs: tuple  # in the op's order; None for one that is absent
    attrs: dict


class Case(NamedTuple):
    name: str
    call: Call
    outputs: list
    rtol: float
    atol: float


def _need(condition, reason):
    if not condition:
        raise LeftOutError(reason)


def _call(op, *inputs, **attrs):
    given = {name: np.asarray(value).tolist() for name, value in attrs.items() if value is not None}
    return Call(op, inputs, given)


def _only_at(op, **neutral):
    """For ONNX attributes that core lacks: the op is ONNX's at these values."""

    def translate(*inputs, **attrs):
        _need(all(attrs.pop(name, value) == value for name, value in neutral.items()), Reason.ATTR)
        return _call(op, *inputs, **attrs)

    return translate


def _binary(op, *inputs):
    _need(len(inputs) == 2, Reason.ARITY)
    return _call(op, *inputs)


def _reduce(op, x, axes=None, *, keepdims=1, noop_with_empty_axes=0):
    if axes is None or not axes.size:
        axes = [] if noop_with_empty_axes else None
    return _call(op, x, axis=axes, keepdims=bool(keepdims))


def _arg(op, x, *, axis=0, keepdims=1, select_last_index=0):
    _need(not select_last_index, Reason.ATTR)
    return _call(op, x, axis=axis, keepdims=bool(keepdims))


def _cumsum(x, axis, *, exclusive=0, reverse=0):
    return _call("cumsum", x, axis=axis, exclusive=bool(exclusive), reverse=bool(reverse))


def _norm(op, x, *weights, axis=-1, **attrs):
    return _call(op, x, *map(np.ravel, weights), axis=range(axis % x.ndim, x.ndim), **attrs)


def _matmul(a, b):
    _need(min(a.ndim, b.ndim) >= 2, Reason.RANK)
    return _call("matmul", a, b)


def _cast(x, *, to):
    from onnx.helper import tensor_dtype_to_np_dtype

    return _call("cast", x, dtype=dtype_name(tensor_dtype_to_np_dtype(to)))


def _window(x, kernel_shape, strides=None, pads=None, dilations=None, auto_pad="NOTSET"):
    """Core's attrs. A window of one dimension is one that is a single row high."""
    rank = len(kernel_shape)
    _need(rank <= 2, Reason.RANK)
    strides, dilations = (np.array(each or [1] * rank) for each in (strides, dilations))
    pads = np.reshape(pads or [0] * 2 * rank, (2, rank))
    if auto_pad.startswith("SAME"):
        sizes, spans = np.array(x.shape[2:]), dilations * (np.array(kernel_shape) - 1) + 1
        total = np.maximum((sizes - 1) // strides * strides + spans - sizes, 0)
        before = (total + (auto_pad == "SAME_LOWER")) // 2
        pads = np.stack([before, total - before])
    lists = {"kernel_shape": kernel_shape, "strides": strides, "dilations": dilations}
    attrs = {name: [1, *values][-2:] for name, values in lists.items()}
    return attrs | {"pads": np.pad(pads, ((0, 0), (2 - rank, 0))).ravel()}


def _conv(x, weight, bias=None, *, kernel_shape=None, group=1, **window):
    _need(x.ndim == 4, Reason.RANK)
    attrs = _window(x, kernel_shape or weight.shape[2:], **window)
    del attrs["kernel_shape"]
    return _call("conv2d", x, weight, bias, group=group, **attrs)


def _pool(op, x, *, storage_order=0, **attrs):  # The order is that of an optional output.
    flags = {name: bool(attrs.pop(name)) for name in {"ceil_mode", "count_include_pad"} & {*attrs}}
    return _call(op, x, **_window(x, **attrs), **flags)


def _reshape(x, shape, *, allowzero=0):
    sizes = [size if size or allowzero else x.shape[axis] for axis, size in enumerate(shape)]
    return _call("reshape", x, shape=sizes)


def _slice(x, starts, ends, axes=None, steps=None):
    return _call("slice", x, starts=starts, ends=ends, axes=axes, steps=steps)


def _pad(x, pads, value=None, axes=None, *, mode="constant"):
    return _call("pad", x, pads=pads, value=value, axes=axes, mode=mode)


def _range(start, stop, step):
    return _call("arange", start=start, stop=stop, step=step, dtype=dtype_name(start.dtype))


def _split(x, sizes=None, *, axis=0, num_outputs):
    _need(num_outputs == 2, Reason.ARITY)
    return _call("split", x, at=(x.shape[axis] + 1) // 2 if sizes is None else sizes[0], axis=axis)


_RENAMED = {
    "And": "logical_and", "Or": "logical_or", "Xor": "logical_xor", "Not": "logical_not",
    "GreaterOrEqual": "greater_equal", "LessOrEqual": "less_equal", "HardSigmoid": "hard_sigmoid",
    "LeakyRelu": "leaky_relu", "LogSoftmax": "log_softmax",
}  # fmt: skip
_NAMESAKES = """Abs Add Ceil Clip Concat Cos Div Elu Equal Erf Exp Expm1 Floor Gather Gelu Greater
IsNaN Less Log Log1p Mul Neg NonZero Pow Reciprocal Relu Round Sigmoid Sign Sin Softmax Softplus
Sqrt Sub Tan Tanh Where"""
_REDUCTIONS = ("Max", "Mean", "Min", "Prod", "Sum")

TRANSLATORS = {
    **{name: partial(_call, name.lower()) for name in _NAMESAKES.split()},
    **{name: partial(_call, op) for name, op in _RENAMED.items()},
    **{f"Reduce{name}": partial(_reduce, name.lower()) for name in _REDUCTIONS},
    "ArgMax": partial(_arg, "argmax"),
    "ArgMin": partial(_arg, "argmin"),
    "AveragePool": partial(_pool, "avg_pool2d"),
    "Cast": _cast,
    "CastLike": lambda x, like, **attrs: _call("cast", x, dtype=dtype_name(like.dtype), **attrs),
    "Conv": _conv,
    "CumSum": _cumsum,
    "GlobalAveragePool": lambda x: _call("mean", x, axis=range(2, x.ndim), keepdims=True),
    "GlobalMaxPool": lambda x: _call("max", x, axis=range(2, x.ndim), keepdims=True),
    "IsInf": _only_at("isinf", detect_negative=1, detect_positive=1),
    "LayerNormalization": partial(_norm, "layer_norm"),
    "MatMul": _matmul,
    "Max": partial(_binary, "maximum"),
    "MaxPool": partial(_pool, "max_pool2d"),
    "Min": partial(_binary, "minimum"),
    "Mod": _only_at("remainder", fmod=0),
    "RMSNormalization": partial(_norm, "rms_norm"),
    "Swish": _only_at("silu", alpha=1),
    "Expand": lambda x, to: _call("broadcast_to", x, shape=np.broadcast_shapes(x.shape, to)),
    "Flatten": lambda x, axis=1: _call("reshape", x, shape=[int(np.prod(x.shape[:axis])), -1]),
    "GatherElements": lambda x, at, axis=0: _call("take_along_axis", x, at, axis=axis),
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda x, axes=None: _call("squeeze", x, axis=axes),
    "Transpose": lambda x, perm=None: _call("transpose", x, axes=perm),
    "Trilu": lambda x, k=None, upper=1: _call("triu" if upper else "tril", x, k=k),
    "Unsqueeze": lambda x, axes: _call("expand_dims", x, axis=axes),
}


@cache
def sorted_cases():
    """The cases for each ONNX op, and the names of those left out for each reason."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    cases, left_out = {name: [] for name in TRANSLATORS}, {reason: [] for reason in Reason}
    for case in collected:
        if "_expanded" not in case.name:  # the same data, through the op's defining graph
            try:
                translated = _translated(case)
                cases[case.model.graph.node[0].op_type].append(translated)
            except LeftOutError as error:
                left_out[error.args[0]].append(case.name)
    return cases, left_out


def _translated(case):
    node, *others = case.model.graph.node
    _need(not others and node.op_type in TRANSLATORS, Reason.OP)
    ((inputs, outputs),) = case.data_sets
    inputs, outputs = iter(_arrays(inputs)), _arrays(outputs)
    given = [next(inputs) if name else None for name in node.input]
    attrs = {attr.name: _value(attr) for attr in node.attribute}
    if node.op_type == "Split":
        attrs.setdefault("num_outputs", len(outputs))
    call = TRANSLATORS[node.op_type](*given, **attrs)
    record = core_ops()[call.op]
    for port, array in zip(record.inputs, call.inputs, strict=False):
        _need(array is None or dtype_name(array.dtype) in port.dtypes, Reason.DTYPE)
    return Case(case.name, call, outputs[: len(record.outputs)], case.rtol, case.atol)


def _arrays(values):
    from onnx import TensorProto
    from onnx.numpy_helper import to_array

    arrays = [to_array(v) if isinstance(v, TensorProto) else np.asarray(v) for v in values]
    arrays = [each.astype(np.int32, casting="same_value") if each.dtype == np.int64 else each
              for each in arrays]  # fmt: skip
    _need(all(dtype_name(each.dtype) for each in arrays), Reason.DTYPE)
    return arrays


def _value(attr):
    from onnx.helper import get_attribute_value

    value = get_attribute_value(attr)
    return value.decode() if isinstance(value, bytes) else value
