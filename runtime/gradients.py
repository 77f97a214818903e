"""`ctx.vjp` and `ctx.grad`: an op's own rule or backward block, chained through a block's calls."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scellis.entities.binding import Binding, bind
from scellis.entities.errors import ScellisError
from scellis.entities.records import Op
from scellis.entities.signature import FLOATS
from scellis.runtime.host import Frame, runnable
from scellis.runtime.oracle import evaluate_vjp
from scellis.runtime.plans import REFERENCE
from scellis.runtime.tensors import Array, Tensor
from scellis.runtime.values import as_tensor, numbers, to_host, typed_attrs, typed_inputs, types_of

if TYPE_CHECKING:
    from scellis.runtime.machine import Machine


class _Entry(NamedTuple):
    frame: Frame
    op: Op
    binding: Binding
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]


class Tape:
    """The calls of ops that depend on the inputs of a block that is being differentiated."""

    def __init__(self, sources: Iterable[Tensor]) -> None:
        self.tracked = {tensor for tensor in sources if tensor.dtype in FLOATS}
        self.entries: list[_Entry] = []

    def note(self, *call: Any) -> None:
        entry = _Entry(*call)
        if not self.tracked.isdisjoint(entry.inputs.values()):
            self.entries.append(entry)
            self.tracked.update(each for each in entry.outputs.values() if each.dtype in FLOATS)

    def refuse_if_tracked(self, values: Iterable[object], what: str) -> None:
        """Going on would give a gradient that silently leaves out a path."""
        if any(isinstance(each, Tensor) and each in self.tracked for each in values):
            message = (
                f"no gradient can pass through {what}, in a block that is being differentiated"
            )
            raise ScellisError.of("failed", message, "compute that with ops")


def gradients(
    machine: "Machine",
    caller: Frame | None,
    pin: str,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    seed: Any,
) -> list[Tensor | None]:
    """One gradient for each tensor input. Without a `seed`, that of the sum of the outputs."""
    frame, record = machine.enter(caller, pin)
    values = typed_inputs(record, inputs, wide=machine.planner.wide)
    if machine.tape:
        seeds = seed.values() if isinstance(seed, dict) else [seed]
        machine.tape.refuse_if_tracked([*values.values(), *seeds], "another gradient")
    # One tensor in two positions has a gradient for each, so each gets an identity of its own.
    sources = {
        name: Tensor(each.dtype, each.shape, each.cell)
        for name, each in values.items()
        if isinstance(each, Tensor)
    }
    outer, tape = machine.tape, Tape(sources.values())
    try:
        if isinstance(record, Op):
            outputs = _unrun(tape, frame, record, values | sources, attrs)
        else:
            machine.tape = tape
            outputs = machine.call(caller, pin, values | sources, attrs)
        machine.tape = None
        found = _backpropagate(machine, tape, _seeds(record.name, outputs, seed))
    finally:
        machine.tape = outer
    return [
        found.get(source) or _filled(source, 0) if (source := sources.get(port.name)) else None
        for port in record.inputs
        if port.is_tensor
    ]


def _unrun(
    tape: Tape, frame: Frame, op: Op, values: Mapping[str, Any], attrs: Mapping[str, Any]
) -> dict[str, Tensor]:
    """Put an op on the tape without choosing a kernel: its gradient doesn't read its output."""
    _refuse_without_gradient(op)
    binding = bind(op, types_of(values), typed_attrs(op, attrs))
    outputs = {name: _filled(view, 0) for name, view in binding.outputs.items()}
    tape.note(frame, op, binding, {name: values[name] for name in binding.inputs}, outputs)
    return outputs


def _seeds(name: str, outputs: Mapping[str, Any], seed: Any) -> list[tuple[Tensor, Tensor]]:
    tensors = {key: each for key, each in outputs.items() if isinstance(each, Tensor)}
    if seed is None:
        return [(output, _filled(output, 1)) for output in tensors.values()]
    given = seed if isinstance(seed, dict) else dict.fromkeys(outputs, seed)
    if given.keys() != tensors.keys():
        message = (
            f"grad_out must be an object with the tensor outputs of {name}: {', '.join(tensors)}"
        )
        raise ScellisError.of("input", message)
    return [(tensors[key], _like(tensors[key], given[key], name)) for key in tensors]


def _like(output: Tensor, grad_out: Any, name: str) -> Tensor:
    what = f"grad_out for {name}"
    if not isinstance(grad_out, Tensor):
        grad_out = as_tensor(numbers(grad_out, what), output.dtype, what)
    if grad_out.type != output.type:
        raise ScellisError.of("input", f"{what} is {grad_out}, but the output is {output}")
    assert isinstance(grad_out, Tensor)
    return grad_out


def _filled(like: Any, value: int) -> Tensor:
    one = as_tensor(np.array(value), like.dtype, "a gradient").on_host()
    return Tensor.of(np.broadcast_to(one, like.shape), like.dtype)


def _backpropagate(
    machine: "Machine", tape: Tape, seeds: list[tuple[Tensor, Tensor]]
) -> dict[Tensor, Tensor]:
    found: dict[Tensor, Tensor] = {}

    def add(tensor: Tensor, gradient: Tensor) -> None:
        if tensor not in tape.tracked:
            return
        if tensor in found or gradient.type != tensor.type:
            total = _summed_to(gradient.on_host(), tensor)
            total = total + found[tensor].on_host() if tensor in found else total
            gradient = Tensor.of(machine.planner.rounded(total, tensor.dtype), tensor.dtype)
        found[tensor] = gradient

    for output, seed in seeds:
        add(output, seed)
    while tape.entries:
        entry = tape.entries.pop()
        for output in filter(found.__contains__, entry.outputs.values()):
            for name, gradient in _backward(machine, entry, found.pop(output)).items():
                add(entry.inputs[name], gradient)
    return found


def _backward(machine: "Machine", entry: _Entry, grad_out: Tensor) -> dict[str, Tensor]:
    frame, op, binding, inputs, _ = entry
    _refuse_without_gradient(op)
    machine.planner.prove_gradient(op.pin)
    names = [port.name for port in op.inputs if port.is_tensor]
    if pin := frame.code.entity.backward:
        block = runnable(machine.planner.code(pin).entity.record)
        attrs = {attr.name: binding.attrs[attr.name] for attr in block.attrs}
        outputs = machine.call(
            frame, pin, {**inputs, **binding.values, "grad_out": grad_out}, attrs
        )
        results = {
            name: outputs.get(port.name) for name, port in zip(names, block.outputs, strict=True)
        }
        return {name: each for name, each in results.items() if name in inputs and each}
    machine.calls[op.pin, REFERENCE, frame.tier] = None
    arrays = evaluate_vjp(op, frame.code.source, binding, to_host(inputs), grad_out.on_host())
    return {
        name: Tensor.of(machine.planner.rounded(array, inputs[name].dtype), inputs[name].dtype)
        for name, array in zip(inputs, arrays, strict=True)
        if inputs[name].dtype in FLOATS
    }


def _summed_to(gradient: Array, tensor: Tensor) -> Array:
    """Sum a gradient over the dimensions along which its tensor was broadcast."""
    added = gradient.ndim - len(tensor.shape)
    sizes = (1,) * added + tensor.shape
    if added < 0 or any(
        size not in (1, full) for size, full in zip(sizes, gradient.shape, strict=True)
    ):
        message = f"a backward block gave the shape {list(gradient.shape)} for {tensor}"
        raise ScellisError.of("failed", message)
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.asarray(gradient.sum(axes, np.float64)).reshape(tensor.shape)


def _refuse_without_gradient(op: Op) -> None:
    if op.gradients.kind == "none":
        raise ScellisError.of("failed", f"{op.pin} has no gradient: {op.gradients.reason!r}")
