"""What a run gives, and its form as JSON."""

import base64
import json
import math
from typing import Any

from msgspec import Struct, to_builtins

from scellis.entities.trust import Tier


class Call(Struct, frozen=True):
    ref: str
    kernel: str | None  # an id, "generated" or "reference"; None for a block
    trust: Tier
    why: str | None = None  # that kernel won


class RunResult(Struct, frozen=True):
    outputs: dict[str, Any]  # NumPy arrays and plain values
    device: str
    calls: list[Call]
    notes: list[str]


def to_document(result: RunResult) -> dict[str, Any]:
    """The answer of `run --json` and of `POST /v1/run`."""
    document = {
        "outputs": {name: _output(value) for name, value in result.outputs.items()},
        "device": result.device,
        "calls": to_builtins(result.calls),
    }
    return document | {"notes": result.notes} if result.notes else document


def _output(value: Any) -> Any:
    import numpy as np

    from scellis.runtime.values import DTYPE_OF

    if not isinstance(value, np.ndarray):
        return spelled(value)
    data = value.tolist()
    finite = np.isfinite(value).all()
    return {
        "dtype": DTYPE_OF[value.dtype],
        "shape": list(value.shape),
        "data": data if finite else spelled(data),
    }


def spelled(value: Any) -> Any:
    """JSON has no NaN, infinities or bytes, so they become strings; bytes as Base64."""
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, list):
        return [spelled(each) for each in value]
    if isinstance(value, dict):
        return {key: spelled(each) for key, each in value.items()}
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
