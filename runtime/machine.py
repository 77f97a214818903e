"""The call machine: one run of an entity, and of all that it calls."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any

from scellis.entities import limits
from scellis.entities.calls.binding import Binding, check_outputs
from scellis.entities.errors import ScellisError
from scellis.entities.schema.model_records import WEIGHT_PREFIX, WEIGHTS, Dataset, Model
from scellis.entities.schema.records import Block, Mode, Op, Reducer, Runnable, has_graph
from scellis.entities.trust import Tier, lowest
from scellis.runtime.composite import pruned, run_graph
from scellis.runtime.datasets import read_batch
from scellis.runtime.fusion import Fuser, Served
from scellis.runtime.host import Code, Frame, runnable
from scellis.runtime.planner import Planner
from scellis.runtime.tape import Tape
from scellis.runtime.values import typed_attrs, typed_inputs, typed_outputs, types_of
from scellis.runtime.weights import with_replaced

Values = dict[str, Any]  # by name: tensors and plain values


class Machine:
    def __init__(self, planner: Planner, mode: Mode | None) -> None:
        self.planner, self._mode = planner, mode
        self.calls: dict[Served, str | None] = {}  # the distinct ones, each with its plan's why
        self._fuser = Fuser(planner, mode)
        self.notes: dict[str, None] = {}
        self.tape: Tape | None = None  # while a block is being differentiated
        self._lawful: set[str] = set()  # the reducers that this run has seen proven

    def call(
        self,
        caller: Frame | None,
        pin: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        only: Collection[str] | None = None,
    ) -> Values:
        """`only` names the outputs that a graph need give. A model also takes `weights.NAME`."""
        frame, record = self.enter(caller, pin)
        if only is not None and has_graph(record):
            record = pruned(record, only)
        weights: Values = {}
        if isinstance(record, Model):
            weights, inputs = with_replaced(pin, self.planner.weights(pin), inputs)
        values = typed_inputs(record, inputs, wide=self.planner.wide)
        attrs = typed_attrs(record, attrs)
        if isinstance(record, Op):
            return self._op(frame, record, values, attrs)
        binding = self.planner.bound(record, types_of(values), attrs)
        self.calls[pin, None, frame.tier] = None
        if isinstance(record, Dataset):
            return read_batch(self.planner.host, record, values.get("rows"), binding.attrs)
        assert isinstance(record, Block)
        outputs = self._block(frame, record, binding, values | binding.values, weights)
        check_outputs(record, binding, types_of(outputs))
        return outputs

    def served(self) -> list[tuple[str, str | None, Tier, str | None]]:
        """Each call, and why its kernel ran if the order of the kernels doesn't say."""
        return [(*call, self._fuser.reasons.get(call, why)) for call, why in self.calls.items()]

    def enter(self, caller: Frame | None, pin: str) -> tuple[Frame, Runnable]:
        code = self.planner.code(pin)
        record = code.entity.record
        if caller is None:
            frame = Frame(code, code.tier, None, 0)
        else:
            frame = Frame(code, _lower(caller.tier, code.tier), caller, caller.depth + 1)
        if frame.depth > limits.CALL_DEPTH:
            message = f"calls nest at most {limits.CALL_DEPTH} deep, and {pin} is one more"
            raise ScellisError.of("limit", f"{message} under {frame.chain[0]}")
        if isinstance(record, Op) and self._mode and self._mode not in record.determinism:
            message = f"{pin} doesn't run in mode `{self._mode}`: its `determinism` leaves that out"
            raise ScellisError.of(
                "input", message, f"its modes are: {', '.join(record.determinism)}"
            )
        if isinstance(record, Reducer):
            self._admit(record)
        return frame, runnable(record)

    def enter_rule(self, op: Frame, rule: Code) -> Frame:
        """A gradient rule lowers all that it calls to its own tier."""
        frame = Frame(rule, _lower(op.tier, rule.tier), op, op.depth + 1)
        self.calls[rule.entity.pin, None, frame.tier] = None
        return frame

    def _admit(self, reducer: Reducer) -> None:
        """The oracle reduces in a tree too, so every device refuses the same reducers."""
        if "associative" not in reducer.laws:
            message = f"{reducer.pin} doesn't declare `associative`, which a tree reduction needs"
            raise ScellisError.of("conformance", message, "add it to `laws` if it holds")
        if reducer.pin not in self._lawful:
            self.planner.host.prove_laws(reducer.pin)
            self._lawful.add(reducer.pin)

    def _op(self, frame: Frame, op: Op, values: Values, attrs: Mapping[str, Any]) -> Values:
        plan = self.planner.plan(frame.code, op, types_of(values), attrs).given(values)
        served = frame.code.entity.pin, plan.kernel, _lower(frame.tier, plan.tier)
        self.calls[served] = plan.why
        self.notes.update(dict.fromkeys(plan.notes))
        inputs = {name: values[name] for name in plan.binding.inputs}
        outputs = plan.start(inputs, self._fuser.link(plan, served))
        if self.tape:
            self.tape.note(frame, op, plan.binding, inputs, outputs)
        return outputs

    def _block(
        self, frame: Frame, block: Block, binding: Binding, values: Values, weights: Values
    ) -> Values:
        if block.graph:
            named = {WEIGHT_PREFIX + name: tensor for name, tensor in weights.items()}
            return run_graph(self, frame, block, binding, values | named)
        from scellis.runtime.sandbox import run_body
        from scellis.runtime.surface import Surface

        inputs = {port.name: values.get(port.name) for port in block.inputs}
        if isinstance(block, Model):
            inputs[WEIGHTS] = MappingProxyType(weights)
        answer = Surface(self, frame).answer
        returned = run_body(frame.code.entity, frame.code.source, binding.attrs, inputs, answer)
        return typed_outputs(block, binding, returned, wide=self.planner.wide)


def _lower(first: Tier, second: Tier) -> Tier:
    return lowest((first, second)) or first
