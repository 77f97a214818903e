"""A caller's inputs, as the arrays and plain values that a worker is sent."""

import base64
from collections.abc import Mapping
from typing import Any

from scellis.entities.errors import ScellisError
from scellis.entities.records import Runnable
from scellis.runtime.values import to_host, typed_inputs


def converted(record: Runnable, inputs: Mapping[str, Any]) -> dict[str, Any]:
    # An unknown input keeps only its name, by which the worker refuses it.
    given: dict[str, Any] = dict.fromkeys(name.encode(errors="replace").decode() for name in inputs)
    for port in record.inputs:
        if port.name in inputs:
            value = inputs[port.name]
            spelled = port.type == "bytes" and isinstance(value, str)
            given[port.name] = _from_base64(value, record, port.name) if spelled else value
    return to_host(typed_inputs(record, given))


def _from_base64(text: str, record: Runnable, name: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        message = f"input {name!r} of {record.name} takes bytes, or their Base64 as text"
        raise ScellisError.of("input", message) from None
