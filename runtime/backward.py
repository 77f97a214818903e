"""One step of a backward pass, and the sums between steps. Each is a call of an op or a block."""

from collections.abc import Collection, Mapping
from math import prod
from typing import Any

import numpy as np

from scellis.entities.backward_blocks import GRAD_OUT, gradients_of, seeds_of
from scellis.entities.calls.views import Shape, View
from scellis.entities.derived.ops import (
    ACCUMULATE,
    RESULT,
    SAME,
    UNBROADCAST,
    ZERO,
    RuleCall,
    reorder_pin,
)
from scellis.entities.errors import ScellisError
from scellis.resolver.gradient_rules import with_gradient
from scellis.runtime.host import Frame, runnable
from scellis.runtime.interpreter import Interpreter
from scellis.runtime.tape import Taped
from scellis.runtime.tensors import Tensor
from scellis.runtime.values import as_tensor


def backward(
    machine: Interpreter, call: Taped, grad_outs: Mapping[str, Tensor], wanted: Collection[str]
) -> dict[str, Tensor]:
    """The gradients of the wanted inputs, each of its input's type. Zeros may be left out."""
    pin, notes = machine.planner.prove_gradient(call.op.pin)
    machine.notes.update(dict.fromkeys(notes))
    holder = machine.planner.code(pin)
    op = with_gradient(call.op, holder.entity)
    if op is not call.op:
        call = call._replace(frame=machine.enter_rule(call.frame, holder), op=op)
    if op.gradients.block:
        return _by_block(machine, call, grad_outs, wanted)
    (grad_out,) = grad_outs.values()
    found = {name: _by_rule(machine, call, grad_out, name) for name in wanted}
    return {name: gradient for name, gradient in found.items() if gradient}


def accumulated(machine: Interpreter, frame: Frame, first: Tensor, second: Tensor) -> Tensor:
    return _derived(machine, frame, ACCUMULATE, {"a": first, "b": second})


def filled(like: Tensor | View, value: int) -> Tensor:
    one = as_tensor(np.array(value), like.dtype, "a gradient").on_host()
    return Tensor.of(np.broadcast_to(one, like.shape), like.dtype)


def _by_block(
    machine: Interpreter, call: Taped, grad_outs: Mapping[str, Tensor], wanted: Collection[str]
) -> dict[str, Tensor]:
    frame, op, binding, inputs, outputs = call
    pin = op.gradients.block or ""
    block = runnable(machine.planner.code(pin).entity.record)
    seeds = {
        seed: grad_outs.get(name) or filled(outputs[name], 0) for name, seed in seeds_of(op).items()
    }
    attrs = {attr.name: binding.attrs[attr.name] for attr in block.attrs}
    names = {name: output for name, output in gradients_of(op, block).items() if name in wanted}
    found = machine.call(frame, pin, {**inputs, **binding.values, **seeds}, attrs, names.values())
    gradients = {name: found[output] for name, output in names.items() if found[output] is not None}
    for name, gradient in gradients.items():
        if not (isinstance(gradient, Tensor) and _spreads(gradient, inputs[name])):
            message = f"{pin} gave {gradient!r:.80} as the gradient of {name!r}, {inputs[name]}"
            raise ScellisError.of("failed", message)
        gradients[name] = _summed_to(machine, frame, gradient, inputs[name].shape)
    return gradients


def _spreads(gradient: Tensor, tensor: Tensor) -> bool:
    """Whether the tensor can be broadcast to the gradient."""
    pairs = zip(tensor.shape[::-1], gradient.shape[::-1], strict=False)
    fits = len(gradient.shape) >= len(tensor.shape) and all(a in (1, b) for a, b in pairs)
    return fits and gradient.dtype == tensor.dtype


def _by_rule(machine: Interpreter, call: Taped, grad_out: Tensor, name: str) -> Tensor | None:
    frame, op, binding, inputs, outputs = call
    rule = RuleCall.of(frame.code.entity.pin, name, op, binding)
    code = machine.planner.code(rule.pin)
    if code.source == ZERO:
        return None
    view, gradient = binding.inputs[name], grad_out
    if code.source != SAME:
        known = {**inputs, **outputs, GRAD_OUT: grad_out}
        given = {port.name: known.get(port.name) for port in code.entity.as_op.inputs}
        gradient = _derived(machine, frame, rule.pin, given, binding.attrs)
    gradient = _summed_to(machine, frame, gradient, view.own_shape)
    moved = [axis for axis in view.permutation if view.shape[axis] != 1]
    if moved != sorted(moved):  # An attr chose an axis, which references see elsewhere.
        x = gradient.reshaped(tuple(view.shape[axis] for axis in moved))
        gradient = _derived(machine, frame, reorder_pin(np.argsort(moved).tolist()), {"x": x})
    return gradient.reshaped(view.shape)


def _summed_to(machine: Interpreter, frame: Frame, gradient: Tensor, shape: Shape) -> Tensor:
    """Sum a gradient over the dimensions along which a tensor of this shape was broadcast."""
    if prod(gradient.shape) != prod(shape):
        padded = (1,) * (len(gradient.shape) - len(shape)) + shape
        axes = [axis for axis, size in enumerate(padded) if size != gradient.shape[axis]]
        gradient = _derived(machine, frame, UNBROADCAST, {"x": gradient}, {"axes": axes})
    return gradient.reshaped(shape)


def _derived(
    machine: Interpreter,
    frame: Frame,
    pin: str,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any] | None = None,
) -> Tensor:
    result: Tensor = machine.call(frame, pin, inputs, attrs or {})[RESULT]
    return result
