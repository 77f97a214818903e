"""When a tensor is read, the elementwise calls that lead to it may become one kernel."""

from collections import Counter
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from scellis.entities.calls.views import Shape
from scellis.entities.derived.fused import Chain, Part, attr_name
from scellis.entities.schema.records import Mode
from scellis.entities.trust import Tier
from scellis.runtime.planner import Planner
from scellis.runtime.plans import Plan
from scellis.runtime.tensors import Cell, Step, Tensor

Served = tuple[str, str | None, Tier]  # what was called, by which kernel, at which tier

LEAST_ELEMENTS = 2**18  # Below this, a chain saves less than a millisecond a call.
_MOST_CALLS = 16
_MOST_INPUTS = 7  # WebGPU promises a shader 8 buffers, and the result takes one.


class Link(NamedTuple):
    """What makes a step able to join a chain."""

    fuser: "Fuser"
    plan: Plan
    served: Served

    def fused(self, step: Step) -> Step:
        return self.fuser.fused(step)


class Fuser:
    """Serves one run."""

    def __init__(self, planner: Planner, mode: Mode | None) -> None:
        self._planner, self._mode = planner, mode
        self.reasons: dict[Served, str] = {}  # for the calls that ran in a fused kernel

    def link(self, plan: Plan, served: Served) -> Link | None:
        if not plan.is_pointwise or self._mode is None or self._mode == "debug":
            return None
        # A compiler may round a chain otherwise than its parts, but an exact op rounds nothing.
        if (
            plan.op.determinism[self._mode] == "deterministic"
            and plan.op.tolerance.level != "exact"
        ):
            return None
        return Link(self, plan, served) if prod(plan.binding.batch) >= LEAST_ELEMENTS else None

    def fused(self, last: Step) -> Step:
        """A step with the same result. Those that it covers remain, for a later reader."""
        steps = _chain_to(last)
        links = [_link(step) for step in steps]
        if len(steps) > 1:
            chain, inputs, attrs = _described(steps)
            types = {name: tensor.type for name, tensor in inputs.items()}
            if plan := self._planner.fused(chain.pin, types, attrs):
                names = ", ".join(link.plan.op.name for link in links)
                reason = f"fused: one generated kernel ran {names}"
                self.reasons |= {link.served: reason for link in links}
                outputs = dict(zip(plan.binding.outputs, last.outputs.values(), strict=True))
                return Step(plan.compute, inputs, outputs)
        for step in steps:  # Or each shorter chain would ask for a proof of its own.
            step.link = None
        return last


def _link(step: Step) -> Link:
    assert isinstance(step.link, Link)
    return step.link


def _chain_to(last: Step) -> list[Step]:
    """`last`, after the steps that only it and they read, so that nothing is computed twice."""
    shape = _link(last).plan.binding.batch
    steps, reads = [last], Counter[Cell]()
    inputs = _places(last)
    for step in steps:
        for tensor in step.inputs.values():
            reads[tensor.cell] += 1
            maker = tensor.cell.step
            if not (maker and reads[tensor.cell] == tensor.cell.readers and _joins(maker, shape)):
                continue
            wider = (inputs - {(tensor.cell, shape)}) | _places(maker)
            is_reshaped = any(cell is tensor.cell for cell, _ in wider)
            if not is_reshaped and len(wider) <= _MOST_INPUTS and len(steps) < _MOST_CALLS:
                steps.append(maker)
                inputs = wider
    return steps[::-1]


def _joins(step: Step, shape: Shape) -> bool:
    """Kernels compute in f32, so a result in f16 has to be stored to be rounded."""
    if step.link is None:
        return False
    (result,) = _link(step).plan.binding.outputs.values()
    return result.shape == shape and result.dtype != "f16"


def _places(step: Step) -> set[tuple[Cell, Shape]]:
    return {(tensor.cell, tensor.shape) for tensor in step.inputs.values()}


def _described(steps: list[Step]) -> tuple[Chain, Mapping[str, Tensor], dict[str, Any]]:
    """The chain, with the inputs and attrs of this call of it."""
    names: dict[tuple[Cell | None, Shape], str] = {}
    inputs: dict[str, Tensor] = {}
    parts, attrs = [], dict[str, Any]()
    for position, step in enumerate(steps):
        op, binding = _link(step).plan[:2]
        for tensor in step.inputs.values():
            if (tensor.cell, tensor.shape) not in names:
                names[tensor.cell, tensor.shape] = name = f"x{len(inputs)}"
                inputs[name] = tensor
        operands = {name: names[each.cell, each.shape] for name, each in step.inputs.items()}
        choices = {attr.name: binding.params[attr.name] for attr in op.attrs if attr.is_choice}
        numeric = (attr.name for attr in op.attrs if attr.is_numeric)
        attrs |= {attr_name(position, name): binding.attrs[name] for name in numeric}
        ((output, result),) = binding.outputs.items()
        parts.append(Part(op.pin, operands, result.dtype, choices))
        names[step.outputs[output](), result.shape] = f"y{position}"
    return Chain(tuple(each.dtype for each in inputs.values()), tuple(parts)), inputs, attrs
