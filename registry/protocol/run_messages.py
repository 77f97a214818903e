"""A run's request and its answer, as JSON or as safetensors.

In safetensors the tensors are the inputs or the outputs, and the metadata's `scellis.run.v1` is
the JSON message without them.
"""

import math
from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from scellis.engine.results import Call, RunResult, spelled, to_document
from scellis.entities.digests import Digest
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Mode
from scellis.registry.protocol.wire import decode_request
from scellis.resolver.closure import Node

RUN_PATH = "/v1/run"
SAFETENSORS = "application/vnd.scellis.run.v1+safetensors"
MESSAGE_KEY = "scellis.run.v1"


class RunRequest(Struct, forbid_unknown_fields=True, omit_defaults=True):
    ref: str
    inputs: dict[str, Any] = {}
    attrs: dict[str, Any] | None = None
    mode: Mode = "prod"
    digest: Digest | None = None  # refuse if `ref` has another
    timeout: Annotated[float, Meta(gt=0)] | None = None  # can only lower the registry's
    device: Literal["auto", "webgpu", "reference"] = "auto"
    picture: bool = False  # The entity is a viewer: refuse unless its output is an inert picture.


class RunAnswer(Struct):
    """A tensor among the outputs is {dtype, shape, data}."""

    outputs: dict[str, Any]
    device: str
    calls: list[Call]
    notes: list[str] = []


def request_from_tensors(body: bytes, ref: str | None) -> RunRequest:
    """With `ref`, a file that has no message will do."""
    from scellis.engine.safetensors_format import Tensors

    try:
        tensors = Tensors(body)
        arrays = tensors.arrays()
    except ValueError as error:
        message = f"the request's body can't be read as safetensors: {error!s:.300}"
        raise ScellisError.of("input", message) from None
    if text := tensors.metadata.get(MESSAGE_KEY):
        request = decode_request(text.encode(), RunRequest)
    elif ref:
        request = RunRequest(ref)
    else:
        hint = f"add ?ref= to the URL, or the metadata {MESSAGE_KEY} to the body"
        raise ScellisError.of("input", "the request names no entity to run", hint)
    if twice := arrays.keys() & request.inputs.keys():
        raise ScellisError.of("input", f"the input {min(twice)!r:.60} is given twice")
    return replace(request, inputs=request.inputs | arrays)


def request_as_tensors(request: RunRequest) -> bytes:
    arrays, plain = _apart(request.inputs)
    return _packed(arrays, replace(request, inputs=spelled(plain), attrs=spelled(request.attrs)))


def answer_as_tensors(result: RunResult) -> bytes:
    arrays, plain = _apart(result.outputs)
    return _packed(arrays, to_document(replace(result, outputs=plain)))


def answer_from_tensors(body: bytes) -> RunAnswer:
    """Raises ValueError."""
    from scellis.engine.safetensors_format import Tensors

    tensors = Tensors(body)
    answer = msgspec.json.decode(tensors.metadata.get(MESSAGE_KEY, ""), type=RunAnswer)
    return replace(answer, outputs=answer.outputs | tensors.arrays())


def values_in(outputs: Collection[object]) -> int:
    """An empty tensor still costs a list for each row."""
    return sum(math.prod(takewhile(bool, getattr(each, "shape", ()))) for each in outputs)


def _apart(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays = {name: each for name, each in values.items() if hasattr(each, "shape")}
    return arrays, {name: each for name, each in values.items() if name not in arrays}


def _packed(arrays: Mapping[str, Any], message: object) -> bytes:
    from scellis.engine.safetensors_format import encode_tensors

    return encode_tensors(arrays, {MESSAGE_KEY: msgspec.json.encode(message).decode()})


def refuse_effects(node: Node, hint: str) -> None:
    if effects := ", ".join(node.effects):
        message = f"{node.entity.pin} needs {effects}, and a registry grants no effects"
        raise ScellisError.of("consent", message, hint)
