"""`ctx.vjp` and `ctx.grad`: a call with a tape, and the walk back along that."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from scellis.entities.calls.binding import bind
from scellis.entities.calls.sized import at_bound
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Op, Runnable
from scellis.entities.schema.signature import FLOATS
from scellis.runtime.backward import accumulated, backward, filled
from scellis.runtime.host import Frame
from scellis.runtime.interpreter import Interpreter
from scellis.runtime.tape import Tape
from scellis.runtime.tensors import Tensor
from scellis.runtime.values import DTYPE_OF, as_tensor, numbers, typed_attrs, typed_inputs, types_of


def gradients(
    machine: Interpreter,
    caller: Frame | None,
    pin: str,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    seed: Any,
    wanted: Collection[str] | None = None,
    with_outputs: bool = False,
) -> dict[str, Any]:
    """The gradients of the `wanted` inputs, by default of each tensor that is given.

    Without a `seed`, those of the sum of the float outputs. `with_outputs` adds the outputs of the
    same pass, each under its `value_key`, and leaves out the inputs that no gradient reaches.
    """
    frame, record = machine.enter(caller, pin)
    values = typed_inputs(record, inputs, wide=machine.planner.wide)
    # What replaces a model's weight has no port that would have made it a tensor.
    values |= {
        name: Tensor.of(each, DTYPE_OF[each.dtype])
        for name, each in values.items()
        if isinstance(each, np.ndarray)
    }
    if machine.tape:
        seeds = seed.values() if isinstance(seed, dict) else [seed]
        machine.tape.refuse_if_tracked([*values.values(), *seeds], "another gradient")
    # One tensor in two positions has a gradient for each, so each gets an identity of its own.
    sources = {
        name: each.reshaped(each.shape)
        for name, each in values.items()
        if isinstance(each, Tensor) and (wanted is None or name in wanted)
    }
    outer, tape = machine.tape, Tape(sources.values())
    try:
        if isinstance(record, Op) and _needs_no_output(record) and not with_outputs:
            outputs = _unrun(machine, tape, frame, record, values | sources, attrs)
        else:
            machine.tape = tape
            outputs = machine.call(caller, pin, values | sources, attrs)
        machine.tape = None
        found = _backpropagate(machine, frame, tape, _seeds(record, outputs, seed))
    finally:
        machine.tape = outer
    results = {
        name: found.get(source) or filled(source, 0)
        for name, source in sources.items()
        if source in found or not with_outputs
    }
    return results | {value_key(name): each for name, each in outputs.items() if with_outputs}


def value_key(output: str) -> str:
    """No input has such a name."""
    return f"value:{output}"


def _needs_no_output(op: Op) -> bool:
    """A rule on a JavaScript reference reads the output; a size may depend on the data."""
    return op.in_grammar and at_bound(op) is op


def _unrun(
    machine: Interpreter,
    tape: Tape,
    frame: Frame,
    op: Op,
    values: Mapping[str, Any],
    attrs: Mapping[str, Any],
) -> dict[str, Tensor]:
    """Put an op on the tape without choosing a kernel for it."""
    binding = bind(op, types_of(values), typed_attrs(op, attrs))
    outputs = {name: filled(view, 0) for name, view in binding.outputs.items()}
    tape.note(frame, op, binding, {name: values[name] for name in binding.inputs}, outputs)
    if not any(each.dtype in FLOATS for each in outputs.values()):
        machine.planner.prove_gradient(op.pin)  # The op's own reason says more than zeros would.
    return outputs


def _seeds(record: Runnable, outputs: Mapping[str, Any], seed: Any) -> list[tuple[Tensor, Tensor]]:
    """An output that `seed` leaves out, or that is no float, adds nothing."""
    tensors = {key: each for key, each in outputs.items() if isinstance(each, Tensor)}
    if seed is None:
        return [(output, filled(output, 1)) for output in tensors.values()]
    given = seed if isinstance(seed, dict) else dict.fromkeys(outputs, seed)
    unnamed = len(outputs) > 1 and given is not seed
    if unnamed or not given or given.keys() - tensors.keys():
        what = f"an object with tensor outputs of {record.name}: {', '.join(tensors) or 'none'}"
        raise ScellisError.of("input", f"grad_out must be {what}")
    return [
        (tensors[key], _like(tensors[key], each, record.name))
        for key, each in given.items()
        if tensors[key].dtype in FLOATS
    ]


def _like(output: Tensor, grad_out: Any, name: str) -> Tensor:
    what = f"grad_out for {name}"
    if not isinstance(grad_out, Tensor):
        array = grad_out if hasattr(grad_out, "__array__") else numbers(grad_out, what)
        grad_out = as_tensor(array, output.dtype, what)
    if grad_out.type != output.type:
        raise ScellisError.of("input", f"{what} is {grad_out}, but the output is {output}")
    assert isinstance(grad_out, Tensor)
    return grad_out


def _backpropagate(
    machine: Interpreter, frame: Frame, tape: Tape, seeds: list[tuple[Tensor, Tensor]]
) -> dict[Tensor, Tensor]:
    found: dict[Tensor, Tensor] = {}

    def add(tensor: Tensor, gradient: Tensor) -> None:
        earlier = found.get(tensor)
        found[tensor] = accumulated(machine, frame, earlier, gradient) if earlier else gradient

    for output, seed in seeds:
        if output in tape.tracked:
            add(output, seed)
    while tape.calls:
        call = tape.calls.pop()
        if grad_outs := {key: found.pop(it) for key, it in call.outputs.items() if it in found}:
            wanted = [name for name, tensor in call.inputs.items() if tensor in tape.tracked]
            for name, gradient in backward(machine, call, grad_outs, wanted).items():
                add(call.inputs[name], gradient)
    return found
