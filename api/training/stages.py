"""Runs the stages of one training, and keeps what the runs say about themselves."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from scellis.engine.backward import Backward
from scellis.entities.schema.records import Mode
from scellis.project.approvals import consent_of, is_unapproved
from scellis.project.session import Session
from scellis.project.targets import Target
from scellis.running.loaded import Loaded
from scellis.running.selection import Engines
from scellis.runtime.gradients import value_key
from scellis.training.graphs import RATE, Graph

Values = dict[str, Any]  # arrays, and tensors on the device


class Stages:
    def __init__(self, session: Session, target: Target, engines: Engines, mode: Mode) -> None:
        # Settled here, so that an answer to a prompt holds for every step.
        consent = consent_of(session).settle(target.closure, target.pin)
        self._target, self._engines = target, engines
        self._settings = consent, mode, session.options.timeout, is_unapproved(session)
        self.device = ""
        self.notes: dict[str, None] = {}

    def hold(self, arrays: Mapping[str, Any]) -> Values:
        return {name: self._engines.current().hold(each) for name, each in arrays.items()}

    def running(self, graph: Graph, *, keep: bool = False) -> Callable[[Values], Values]:
        """With `keep`, the results stay on the device, except a scheduler's rate."""
        loaded = self._load(graph)
        kept = keep and [value for name, value in graph.outputs.items() if name != RATE]

        def run(inputs: Values) -> Values:
            taken = {name: inputs[name] for name in graph.inputs}
            outputs = self._execute(loaded, taken, None, kept)
            return {name: outputs[value] for name, value in graph.outputs.items()}

        return run

    def differentiating(
        self, graph: Graph, wrt: Collection[str]
    ) -> Callable[[Values], tuple[float, Values]]:
        """The graph's one number, and the gradients that reach an input, on the device."""
        loaded, backward = self._load(graph), Backward(None, list(wrt), with_outputs=True)
        (value,) = graph.outputs.values()

        def run(inputs: Values) -> tuple[float, Values]:
            outputs = self._execute(loaded, inputs, backward, wrt)
            return float(outputs.pop(value_key(value))), outputs

        return run

    def _load(self, graph: Graph) -> Loaded:
        closure = graph.in_place_of(self._target.pin, self._target.closure)
        return Loaded(self._engines, self._target._replace(closure=closure), *self._settings)

    def _execute(
        self,
        loaded: Loaded,
        inputs: Values,
        backward: Backward | None,
        keep: bool | Collection[str],
    ) -> Values:
        result = loaded.execute(inputs, {}, backward, keep)
        self.device = result.device
        self.notes.update(dict.fromkeys(result.notes))
        return dict(result.outputs)
