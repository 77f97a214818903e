"""A caller's inputs, as the arrays and plain values that a worker is sent."""

import base64
from collections.abc import Mapping
from typing import Any

from scellis.engine.resident import DeviceTensor
from scellis.entities.errors import ScellisError
from scellis.entities.schema.model_records import WEIGHT_PREFIX, Model
from scellis.entities.schema.records import Runnable
from scellis.runtime.foreign import from_foreign, is_array
from scellis.runtime.tensors import Array, Cell, Tensor
from scellis.runtime.values import (
    DTYPE_CHOICES,
    DTYPE_OF,
    as_tensor,
    exact_numbers,
    to_host,
    typed_inputs,
)


def converted(record: Runnable, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A device tensor stays as it is."""
    # An unknown input keeps only its name, by which the worker refuses it.
    given: dict[str, Any] = dict.fromkeys(name.encode(errors="replace").decode() for name in inputs)
    resident = {}
    for port in record.inputs:
        if port.name in inputs:
            value = inputs[port.name]
            if port.is_tensor and isinstance(value, DeviceTensor):
                resident[port.name] = value
                value = Tensor(DTYPE_OF[value.dtype], value.shape, Cell())  # for its dtype's peers
            spelled = port.type == "bytes" and isinstance(value, str)
            given[port.name] = _from_base64(value, record, port.name) if spelled else value
    typed = typed_inputs(record, given, exact=True)
    return to_host(typed | resident | _replaced_weights(record, inputs))


def _replaced_weights(record: Runnable, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The worker checks them against the model's own."""
    if not isinstance(record, Model):
        return {}
    return {
        name: each if isinstance(each, DeviceTensor) else as_array(each, f"input {name!r}")
        for name, each in inputs.items()
        if name.startswith(WEIGHT_PREFIX) and name.isprintable()
    }


def as_array(value: Any, what: str) -> Array:
    """With no signature to follow, it takes the dtype that suits its own best."""
    array = from_foreign(value, what) if is_array(value) else exact_numbers(value, what)
    if array.dtype in DTYPE_OF:
        return array
    return as_tensor(array, DTYPE_CHOICES[array.dtype.kind][0], what).on_host()


def _from_base64(text: str, record: Runnable, name: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        message = f"input {name!r} of {record.name} takes bytes, or their Base64 as text"
        raise ScellisError.of("input", message) from None
