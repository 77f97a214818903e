"""The OpenAPI description of the HTTP API. Its schemas come from the structs that are sent."""

from functools import cache
from typing import Any

import msgspec

from scellis.registry import wire
from scellis.registry.describe import Description
from scellis.registry.runs import RunRequest

Document = dict[str, Any]

_BINARY = {"type": "string", "format": "binary"}
_OBJECT = {"type": "object"}
_RUN_RESULT = {
    "type": "object",
    "required": ["outputs", "device", "calls"],
    "properties": {"outputs": _OBJECT, "device": {}, "calls": {"type": "array", "items": _OBJECT}},
}
_STRUCTS = (
    wire.Query,
    wire.LogQuery,
    wire.SignedYank,
    wire.Accepted,
    wire.Review,
    wire.Refusal,
    Description,
    RunRequest,
)


@cache
def openapi_document() -> Document:
    _, schemas = msgspec.json.schema_components(
        _STRUCTS, ref_template="#/components/schemas/{name}"
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Scellis registry", "version": "1"},
        "paths": {
            "/healthz": _get("Whether the registry is ready, and its key", _json(_OBJECT)),
            "/openapi.json": _get("This description", _json(_OBJECT)),
            "/v1/checkpoint": _get(
                "The log's checkpoint, as a signed note",
                {"text/plain": {"schema": {"type": "string"}}},
            ),
            "/v1/entities/{ref}": _get(
                "Describe an entity", _struct(Description), _in_path("ref", "user/ada/mish@1")
            ),
            wire.CLOSURES_PATH: _post(
                "Whole closures with their evidence, and files",
                _struct(wire.Query),
                {wire.ANSWER_TYPE: {"schema": _BINARY}},
            ),
            wire.PACKS_PATH: _post(
                "Publish a Pack", {"application/zip": {"schema": _BINARY}}, _struct(wire.Accepted)
            ),
            wire.PACKS_PATH + "/{pack}": _get(
                "The state of the registry's proofs of a Pack",
                _struct(wire.Review),
                _in_path("pack", "kim/stats@1"),
                {"name": "wait", "in": "query", "schema": {"type": "boolean"}},
            ),
            wire.LOG_PATH: _post(
                "The log's leaves", _struct(wire.LogQuery), {wire.LOG_TYPE: {"schema": _BINARY}}
            ),
            wire.YANKS_PATH: _post(
                "Yank an entity or a Pack, or undo that", _struct(wire.SignedYank), _json(_OBJECT)
            ),
            "/v1/run": _post(
                "Run an entity, without effects", _struct(RunRequest), _json(_RUN_RESULT)
            ),
        },
        "components": {"schemas": schemas},
    }


def _get(summary: str, content: Document, *parameters: Document) -> Document:
    return {"get": {**_operation(summary, content), "parameters": parameters}}


def _post(summary: str, body: Document, content: Document) -> Document:
    request = {"required": True, "content": body}
    return {"post": {**_operation(summary, content), "requestBody": request}}


def _operation(summary: str, content: Document) -> Document:
    responses = {
        "200": {"description": "Done", "content": content},
        "default": {"description": "Refused", "content": _struct(wire.Refusal)},
    }
    return {"summary": summary, "responses": responses}


def _in_path(name: str, example: str) -> Document:
    schema = {"type": "string"}
    return {"name": name, "in": "path", "required": True, "schema": schema, "example": example}


def _struct(kind: type) -> Document:
    return _json({"$ref": f"#/components/schemas/{kind.__name__}"})


def _json(schema: Document) -> Document:
    return {"application/json": {"schema": schema}}
