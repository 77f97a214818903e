"""The host's half of `ctx`: what each of its calls means, for one call of one body."""

import json
from typing import Any, get_args

import numpy as np

from scellis.entities.calls.matching import describe
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Runnable
from scellis.entities.schema.signature import DType
from scellis.entities.trust import CTX_EFFECTS
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.gradients import gradients
from scellis.runtime.host import Frame, runnable
from scellis.runtime.interpreter import Interpreter
from scellis.runtime.tensors import Array, Tensor
from scellis.runtime.values import (
    DTYPE_OF,
    as_tensor,
    by_position,
    numbers,
    plain,
    refuse_rounded_integers,
)

_READ_AS = '{ as: "text" | "bytes" }?'
_FORMS = {
    "from": "values, { dtype, shape }",
    "read": "tensor",
    "decode": "format, bytes, options?",
    "encode": "format, value, options?",
    "fetch": f"url, {_READ_AS}",
    "readFile": f"path, {_READ_AS}",
    "writeFile": "path, text or bytes",
    "now": "",
    "random": "",
}
_DTYPES: dict[str, DType] = {"f": "f32", "i": "i32", "u": "u32"}  # for other arrays, by kind


class Surface:
    def __init__(self, machine: Interpreter, frame: Frame) -> None:
        self._machine, self._frame = machine, frame

    def answer(self, method: str, values: list[Any]) -> Any:
        match method, values:
            case (("op" | "call"), [reference, *rest]):
                return self._call(reference, rest)
            case (("vjp" | "grad"), [reference, *rest]):
                return self._gradients(reference, rest, seeded=method == "vjp")
            case "from", [data]:
                return self._from(data, {})
            case "from", [data, dict(options)]:
                return self._from(data, options)
            case "read", [Tensor() as tensor]:
                return self._array(tensor, method).tolist()
            case (("decode" | "encode"), [str(form), value]):
                return self._convert(method, form, value, {})
            case (("decode" | "encode"), [str(form), value, dict(options)]):
                return self._convert(method, form, value, options)
            case (("fetch" | "readFile"), [str(where)]):
                return self._effect(method, [where, "text"])
            case (("fetch" | "readFile"), [str(where), {"as": "text" | "bytes" as form}]):
                return self._effect(method, [where, form])
            case ("writeFile", [str(), str() | bytes()]) | (("now" | "random"), []):
                return self._effect(method, values)
        form = _FORMS.get(method, "reference, ...inputs")
        raise ScellisError.of("input", f"the call must be ctx.{method}({form})")

    def _callee(self, reference: object) -> tuple[str, Runnable]:
        pin = self._frame.pin_of(reference)
        return pin, runnable(self._machine.planner.code(pin).entity.record)

    def _call(self, reference: object, values: list[Any]) -> Any:
        pin, record = self._callee(reference)
        takes_object = [port.type == "json" for port in record.inputs]
        attrs = _pop_attrs(values, takes_object)
        outputs = self._machine.call(self._frame, pin, _inputs(record, values), attrs)
        return outputs.get(record.outputs[0].name) if len(record.outputs) == 1 else outputs

    def _gradients(self, reference: object, values: list[Any], *, seeded: bool) -> list[Any]:
        pin, record = self._callee(reference)
        takes_object = [port.type == "json" for port in record.inputs]
        attrs = _pop_attrs(values, takes_object + [len(record.outputs) > 1] * seeded)
        seed = values.pop() if seeded and values else None
        if seeded and seed is None:
            raise ScellisError.of(
                "input", "the call must be ctx.vjp(reference, ...inputs, grad_out)"
            )
        found = gradients(self._machine, self._frame, pin, _inputs(record, values), attrs, seed)
        return [found.get(port.name) for port in record.inputs if port.is_tensor]

    def _from(self, data: Any, options: dict[str, Any]) -> Tensor:
        dtype = options.get("dtype", "f32")
        if dtype not in get_args(DType) or options.keys() - {"dtype", "shape"}:
            message = f"ctx.from takes {{ dtype, shape }}, with a dtype from {get_args(DType)}"
            raise ScellisError.of("input", message)
        array = numbers(data, what := "what ctx.from is given", options.get("shape"))
        if "dtype" not in options:
            refuse_rounded_integers(array, dtype, what)
        return as_tensor(array, dtype, what, wide=self._machine.planner.wide)

    def _array(self, tensor: Tensor, method: str) -> Array:
        if self._machine.tape:
            self._machine.tape.refuse_if_tracked([tensor], f"`ctx.{method}`")
        return tensor.on_host()

    def _convert(self, method: str, form: str, value: Any, options: dict[str, Any]) -> Any:
        from scellis.runtime.formats import convert

        if isinstance(value, Tensor):
            value = self._array(value, method).astype(NUMPY_DTYPES[value.dtype], copy=False)
        result = convert(method, form, value, plain(options, f"an option of ctx.{method}"))
        if not isinstance(result, np.ndarray):
            return result
        dtype = DTYPE_OF.get(result.dtype) or _DTYPES[result.dtype.kind]
        return as_tensor(result, dtype, f"this {form}", wide=self._machine.planner.wide)

    def _effect(self, method: str, values: list[Any]) -> Any:
        arguments = plain(values, f"what ctx.{method} is given")
        return self._machine.planner.host.effect(CTX_EFFECTS[method], self._frame.chain, arguments)


def _inputs(record: Runnable, values: list[Any]) -> dict[str, Any]:
    """The arguments by input. JavaScript's usual slips are refused in its own terms."""
    extra = zip(record.attrs, values[len(record.inputs) :], strict=False)
    shown = [
        f"{attr.name}: {json.dumps(value, default=lambda _: '…'):.60}"
        for attr, value in extra
        if isinstance(value, int | float | str | list)
    ]
    hint = f"attrs go in one object after the inputs, like {{ {', '.join(shown)} }}"
    given = by_position(record, values, hint if shown else None)
    for port, value in zip(record.inputs, values, strict=False):
        if value is None and port.is_tensor and not port.optional:
            message = f"{describe(record, 'input', port.name)} is undefined or null"
            hint = "check the spelling of what is passed, and that a function returns it"
            raise ScellisError.of("input", message, hint)
    return given


def _pop_attrs(values: list[Any], takes_object: list[bool]) -> dict[str, Any]:
    """A last argument that is an object holds the attrs, unless its position takes an object."""
    if len(values) == len(takes_object) + 1 and values[-1] is None:
        values.pop()
    if not values or not isinstance(values[-1], dict):
        return {}
    if len(values) <= len(takes_object) and takes_object[len(values) - 1]:
        return {}
    attrs: dict[str, Any] = values.pop()
    return attrs
