"""onnxruntime's WebGPU provider, on a graph of static shapes, with every optimisation."""

from functools import cache, partialmethod
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.kernels.rows import ROWS, Arrays, Row
from benchmarks.kernels.side import HOST, RESIDENT, Way

_OPSET, _IR_VERSION = 20, 10


class Value:
    def __init__(self, graph: "Graph", name: str) -> None:
        self._graph, self.name = graph, name

    def _binary(self, kind: str, other: Any) -> "Value":
        return self._graph.node(kind, self, np.float32(other) if np.isscalar(other) else other)

    __add__ = partialmethod(_binary, "Add")
    __sub__ = partialmethod(_binary, "Sub")
    __mul__ = partialmethod(_binary, "Mul")
    __truediv__ = partialmethod(_binary, "Div")
    __matmul__ = partialmethod(_binary, "MatMul")

    def reshape(self, shape: tuple[int, ...]) -> "Value":
        return self._graph.node("Reshape", self, np.array(shape))


class Graph:
    """The `ops` of a formula, which write down its nodes."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, array: Any) -> Value:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return Value(self, self.constants[-1].name)

    def node(self, kind: str, *inputs: Any, **attrs: Any) -> Value:
        names = [(x if isinstance(x, Value) else self.constant(np.asarray(x))).name for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attrs))
        return Value(self, self.nodes[-1].output[0])

    relu = partialmethod(node, "Relu")
    tanh = partialmethod(node, "Tanh")
    sqrt = partialmethod(node, "Sqrt")
    gelu = partialmethod(node, "Gelu")
    gather = partialmethod(node, "Gather")
    softmax = partialmethod(node, "Softmax")
    as_float = partialmethod(node, "Cast", to=TensorProto.FLOAT)

    def quick_gelu(self, x: Value) -> Value:
        return self.node("QuickGelu", x, alpha=1.702, domain="com.microsoft")

    def row_sums(self, x: Value) -> Value:
        return self.node("ReduceSum", x, [-1], keepdims=0)

    def layer_norm(self, x: Value, scale: Value, bias: Value, epsilon: float) -> Value:
        return self.node("LayerNormalization", x, scale, bias, epsilon=epsilon)

    def permute(self, x: Value, order: tuple[int, ...]) -> Value:
        return self.node("Transpose", x, perm=order)

    def first(self, x: Value, count: int) -> Value:
        return self.node("Slice", x, [0], [count])


def version() -> str:
    return str(onnxruntime.__version__)


def _session(row: Row, inputs: Arrays) -> Any:
    graph = Graph()
    weights = {name: graph.constant(x) for name, x in row.weights().items()}
    result = row.formula(graph, **{name: Value(graph, name) for name in inputs}, **weights)
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    output = helper.make_tensor_value_info(result.name, TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "row", ports, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)],
        ir_version=_IR_VERSION,
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["WebGpuExecutionProvider"], enable_fallback=0
    )


def _bound(session: Any, inputs: Arrays) -> Any:
    """Binding an input copies it to the device, once. The first run makes the output there."""
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_cpu_input(name, x)
    binding.bind_output(session.get_outputs()[0].name, "webgpu")
    session.run_with_iobinding(binding)
    return binding


@cache
def _marker() -> tuple[Any, Any]:
    """Four bytes on the device, and the session that owns them."""
    inputs = {"x": np.ones(1, np.float32)}
    session = _session(ROWS["small"], inputs)
    return _bound(session, inputs), session


def ways(row: Row, inputs: Arrays) -> dict[str, Way]:
    session = _session(row, inputs)
    binding, marker = _bound(session, inputs), _marker()[0].get_outputs()[0]

    def resident() -> Any:
        session.run_with_iobinding(binding)
        # `synchronize_outputs` doesn't wait on WebGPU. The queue keeps its order, so a read does.
        marker.numpy()
        return binding

    return {
        HOST: Way(lambda: session.run(None, inputs)[0]),
        RESIDENT: Way(resident, lambda bound: bound.copy_outputs_to_cpu()[0]),
    }
