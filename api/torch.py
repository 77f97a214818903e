"""Loaded entities as PyTorch functions with autograd. It needs the extra `torch`."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from scellis.entities.errors import ScellisError
from scellis.running.loaded import Loaded

try:
    import torch
except ImportError as error:
    raise ImportError("scellis.torch needs PyTorch: pip install torch") from error


def wrap(loaded: Loaded) -> "Wrapped":
    """A module with no parameters, which is called as `loaded` is, on PyTorch's tensors."""
    if not isinstance(loaded, Loaded):
        message = f"`wrap` takes a loaded entity, not {loaded!r:.60}"
        raise ScellisError.of("input", message, "pass what `Workspace.load` returned")
    return Wrapped(loaded)


class Wrapped(torch.nn.Module):
    def __init__(self, loaded: Loaded) -> None:
        super().__init__()
        self.loaded = loaded

    def extra_repr(self) -> str:
        return self.loaded.pin

    def forward(self, /, *inputs: Any, attrs: Mapping[str, Any] | None = None, **named: Any) -> Any:
        given = self.loaded.by_name(inputs, named)
        tensors = {name: each for name, each in given.items() if isinstance(each, torch.Tensor)}
        others = {name: each for name, each in given.items() if name not in tensors}
        # Autograd notices a tensor that changes before the backward pass, but nothing else.
        call = _Call(self.loaded, list(tensors), deepcopy(others), deepcopy(attrs))
        outputs = _Function.apply(call, *tensors.values())
        return outputs[0] if len(outputs) == 1 else dict(zip(call.outputs, outputs, strict=True))


@dataclass
class _Call:
    loaded: Loaded
    tensors: list[str]  # the inputs that autograd sees
    others: dict[str, Any]
    attrs: Mapping[str, Any] | None
    outputs: list[str] = field(default_factory=list)

    def inputs(self, tensors: "tuple[torch.Tensor, ...]") -> dict[str, Any]:
        return self.others | dict(zip(self.tensors, map(_readable, tensors), strict=True))


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: torch.Tensor) -> tuple[Any, ...]:
        results = call.loaded.outputs_of(call.inputs(tensors), call.attrs)
        call.outputs += results
        outputs = tuple(_output(each, tensors) for each in results.values())
        ctx.call = call
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        made = (each for each in outputs if isinstance(each, torch.Tensor))
        ctx.mark_non_differentiable(*(each for each in made if not each.is_floating_point()))
        return outputs

    @staticmethod
    def backward(ctx: Any, *grad_outs: "torch.Tensor | None") -> tuple[Any, ...]:
        call: _Call = ctx.call
        if torch.is_grad_enabled():
            message = f"{call.loaded.pin} has no double backward: its gradient has no gradient"
            raise ScellisError.of("input", message, "leave out `create_graph=True`")
        saved = dict(zip(call.tensors, ctx.saved_tensors, strict=True))
        needs = zip(saved, ctx.needs_input_grad[1:], strict=True)
        wanted = [name for name, needed in needs if needed]
        arrived = zip(call.outputs, grad_outs, strict=True)
        seeds = {name: _readable(each) for name, each in arrived if each is not None}
        found = {}
        if seeds:
            inputs = call.inputs(tuple(saved.values()))
            found = call.loaded.vjp(inputs, seeds, attrs=call.attrs, wrt=wanted)
        return None, *(
            _tensor(found[name]).to(like.device, like.dtype) if name in found else None
            for name, like in saved.items()
        )


def _readable(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().resolve_neg()


def _tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.asarray(array))


def _output(value: Any, inputs: "tuple[torch.Tensor, ...]") -> Any:
    """It goes where the inputs are, and back to their float64 or bfloat16."""
    if not hasattr(value, "__array__"):
        return value
    output = _tensor(value)
    floats = [each.dtype for each in inputs if each.is_floating_point()]
    shared = reduce(torch.promote_types, floats) if floats else None
    if output.is_floating_point() and shared in (torch.float64, torch.bfloat16):
        output = output.to(shared)
    return output.to(inputs[0].device) if inputs else output
