"""The stages of training, each a composite that is built from a recipe's parts.

A stage takes the recipe's place in its closure, with the recipe's pin and `uses`. So tiers, consent
and budgets hold for it as for any block, and a whole stage is one request to the worker.
"""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from scellis.entities.entity import seal
from scellis.entities.errors import ScellisError
from scellis.entities.schema.model_records import WEIGHT_PREFIX
from scellis.entities.schema.records import CompositeBlock, GraphNode
from scellis.entities.schema.signature import DTYPES, DType, Port
from scellis.entities.schema.train_records import ADAPTED, NEW, STEPPED, Recipe, own_inputs
from scellis.resolver.closure import Closure
from scellis.runtime.host import runnable
from scellis.training.weights import Chosen, adapter_key

ROWS, LOSS, PREDICTION, TARGET = "rows", "loss", "prediction", "target"
RATE = "lr"
_ABSENT = "absent"  # an input that is never given, for the optional inputs of a part
_F32: tuple[DType, ...] = ("f32",)


def param_key(name: str) -> str:
    return f"param {name}"


def grad_key(name: str) -> str:
    return f"grad {name}"


def state_key(name: str, port: str) -> str:
    return f"state {port} {name}"


def weight_key(name: str) -> str:
    return f"weight {name}"


class Graph:
    """A composite in the making. A value is named by its input, or by `node.output`."""

    def __init__(self) -> None:
        self.inputs: dict[str, tuple[DType, ...]] = {}
        self.nodes: list[GraphNode] = []
        self.outputs: dict[str, str] = {}  # the value that each result is

    def input(self, name: str, dtypes: tuple[DType, ...] = _F32) -> str:
        self.inputs[name] = dtypes
        return name

    def call(
        self, node: str, part: Chosen, inputs: Mapping[str, str], **attrs: Any
    ) -> dict[str, str]:
        ordered = tuple(inputs.get(port.name, _ABSENT) for port in part.record.inputs)
        self.nodes.append(
            GraphNode(id=node, call=part.ref, inputs=ordered, attrs={**part.attrs, **attrs})
        )
        return {port.name: f"{node}.{port.name}" for port in part.record.outputs}

    def result(self, node: str, part: Chosen, inputs: Mapping[str, str]) -> str:
        (value,) = self.call(node, part, inputs).values()
        return value

    def in_place_of(self, pin: str, closure: Closure) -> Closure:
        node = closure.nodes[pin]
        given = [_port(name, each, f"I{i}") for i, (name, each) in enumerate(self.inputs.items())]
        values = dict.fromkeys(self.outputs.values())
        record = CompositeBlock(
            name=node.entity.record.name,
            version=node.entity.record.version,
            summary=node.entity.record.summary,
            taxonomy="webir.block.composite",
            inputs=(*given, Port(name=_ABSENT, type="json", optional=True)),
            outputs=tuple(_port(name, DTYPES, f"O{i}") for i, name in enumerate(values)),
            effects=node.effects,
            graph=tuple(self.nodes),
        )
        stage = replace(node, entity=seal(record, {}, node.entity.uses))
        return dataclasses.replace(closure, nodes={**closure.nodes, pin: stage})


def _port(name: str, dtypes: tuple[DType, ...], shape: str) -> Port:
    """The parts' own signatures check the shapes."""
    return Port(name=name, dtype=dtypes, shape=(f"*{shape}",))


def _refuse_variables(value: object, what: str) -> None:
    """A graph would read such a text as a variable, and has no escape for it."""
    if isinstance(value, list | tuple):
        for each in value:
            _refuse_variables(each, what)
    elif isinstance(value, str) and value.startswith("$"):
        message = f"{what} is {value!r:.60}, but a text in a recipe can't start with $"
        raise ScellisError.of("input", message, "spell it another way")


class Parts:
    """A recipe's parts, by the field that names them."""

    def __init__(self, recipe: Recipe, closure: Closure) -> None:
        uses = closure.nodes[recipe.pin].entity.uses
        self._listed: dict[str, list[Chosen]] = {}
        for field, _, part in recipe.parts():
            _refuse_variables([*part.attrs.values()], f"an attr in `{field}` of {recipe.pin}")
            record = runnable(closure.nodes[uses[part.use].pin].entity.record)
            self._listed.setdefault(field, []).append(Chosen(part.use, record, part.attrs))

    def __getitem__(self, field: str) -> Chosen:
        return self._listed[field][0]

    def get(self, field: str) -> Chosen | None:
        return self[field] if field in self._listed else None

    @cached_property
    def metrics(self) -> dict[str, Chosen]:
        """By the last part of their names, with a number where that repeats."""
        named: dict[str, Chosen] = {}
        for index, metric in enumerate(self._listed.get("metrics", ())):
            name = metric.record.name.rpartition("/")[2]
            named[f"{name}#{index + 1}" if name in (*named, LOSS) else name] = metric
        return named


@dataclasses.dataclass(frozen=True)
class Graphs:
    recipe: Recipe
    parts: Parts
    weights: Collection[str]  # those that are trained or adapted

    def objective(self) -> Graph:
        """The loss of some rows."""
        graph = Graph()
        judged = self._forward(graph, self.recipe.train_split)
        graph.outputs = {LOSS: graph.result("loss", self.parts["loss"], judged)}
        return graph

    def predictions(self) -> Graph:
        graph = Graph()
        graph.outputs = self._forward(graph, self.recipe.test_split)
        return graph

    def scores(self, dtypes: Mapping[str, DType]) -> Graph:
        """The loss and each metric, of predictions and targets."""
        graph = Graph()
        judged = {name: graph.input(name, (dtype,)) for name, dtype in dtypes.items()}
        judges = {LOSS: self.parts["loss"], **self.parts.metrics}
        graph.outputs = {
            name: graph.result(f"score {name}", judges[name], judged) for name in judges
        }
        return graph

    def update(self, params: Iterable[str]) -> Graph:
        """One step of the optimizer. Each result is named as the input that it replaces."""
        graph, optimizer = Graph(), self.parts["optimizer"]
        clock = {name: graph.input(name) for name in ("lr", "step", "done", "total")}
        if scheduler := self.parts.get("scheduler"):
            graph.outputs[RATE] = clock["lr"] = graph.result("scheduler", scheduler, clock)
        for name in params:
            held = {"param": graph.input(param_key(name))}
            for port in own_inputs(optimizer.record, STEPPED):
                held[port.name] = graph.input(state_key(name, port.name), port.dtype or ())
            inputs = clock | held | {"grad": graph.input(grad_key(name))}
            renewed = graph.call(f"optimizer of {name}", optimizer, inputs)
            graph.outputs |= {key: renewed[NEW + port] for port, key in held.items()}
        return graph

    def aggregate(self) -> Graph:
        graph = Graph()
        inputs = {name: graph.input(name) for name in ("updates", "counts")}
        graph.outputs = {"update": graph.result("aggregation", self.parts["aggregation"], inputs)}
        return graph

    def merged(self) -> Graph:
        """The weights as the model sees them through the adapter."""
        graph = Graph()
        graph.outputs = {name: self._weight(graph, name) for name in self.weights}
        return graph

    def _forward(self, graph: Graph, split: str) -> dict[str, str]:
        rows = {ROWS: graph.input(ROWS, ("i32",))}
        columns = graph.call("dataset", self.parts["dataset"], rows, split=split)
        weights = {WEIGHT_PREFIX + name: self._weight(graph, name) for name in self.weights}
        model = self.parts["model"]
        outputs = graph.call("model", model, columns, **weights)
        prediction = outputs[self.recipe.prediction or model.record.outputs[0].name]
        return {PREDICTION: prediction, TARGET: columns[self.recipe.target]}

    def _weight(self, graph: Graph, name: str) -> str:
        if not (adapter := self.parts.get("adapter")):
            return graph.input(param_key(name))
        inputs = {"weight": graph.input(weight_key(name))}
        for port in own_inputs(adapter.record, ADAPTED):
            inputs[port.name] = graph.input(param_key(adapter_key(name, port.name)))
        return graph.result(f"adapter of {name}", adapter, inputs)
