"""The OpenAPI description of the HTTP API, made from the declarations of its endpoints."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from starlette.routing import compile_path

from scellis.registry.protocol.wire import Refusal
from scellis.registry.server.endpoints import JSON, Content, Endpoint

Document = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"


def openapi_document(endpoints: Sequence[Endpoint]) -> Document:
    contents = [Refusal, *(each for it in endpoints for each in (it.answer, it.request, it.query))]
    kinds = list({kind: 0 for it in contents for kind in _parts(it) if not isinstance(kind, str)})
    found, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schemas = dict(zip(kinds, found, strict=True))
    paths: Document = {}
    for endpoint in endpoints:
        operation = _operation(endpoint, schemas)
        operation["parameters"] = list(_parameters(endpoint, schemas, components))
        paths.setdefault(template(endpoint), {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Scellis registry", "version": "1"},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def template(endpoint: Endpoint) -> str:
    """The path without Starlette's converters."""
    return compile_path(endpoint.path)[1]


def _operation(endpoint: Endpoint, schemas: dict[type, Document]) -> Document:
    answer = _content(endpoint.answer, schemas)
    responses: Document = {"200": {"description": "Done", "content": answer}}
    if endpoint.immutable:
        responses["206"] = {"description": "The range that was asked for", "content": answer}
        responses["304"] = {"description": "The ETag in If-None-Match is this content's"}
    responses["default"] = {"description": "Refused", "content": _content(Refusal, schemas)}
    summary, _, details = (inspect.getdoc(endpoint.handler) or "").partition("\n")
    operation: Document = {"summary": summary, "responses": responses, "x-access": endpoint.level}
    if details:
        operation["description"] = details.strip()
    if endpoint.level != "open":  # Whether a token is needed is the operator's choice.
        operation["security"] = [{}, {"token": []}]
    if endpoint.request:
        content = _content(endpoint.request, schemas)
        if "body" in endpoint.examples:
            content[JSON]["example"] = endpoint.examples["body"]
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _parameters(
    endpoint: Endpoint, schemas: dict[type, Document], components: Document
) -> Iterator[Document]:
    for name in compile_path(endpoint.path)[2]:
        example = {"example": endpoint.examples[name]} if name in endpoint.examples else {}
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} | example
    if endpoint.query:
        struct = components[schemas[endpoint.query]["$ref"].rpartition("/")[2]]
        for name, schema in struct["properties"].items():
            required = name in struct.get("required", ())
            yield {"name": name, "in": "query", "required": required, "schema": schema}
    conditions = ("Range", "If-Range", "If-None-Match") if endpoint.immutable else ()
    for name in (*endpoint.headers, *conditions):
        yield {"name": name, "in": "header", "schema": {"type": "string"}}


def _content(content: Content, schemas: dict[type, Document]) -> Document:
    described: Document = {}
    for kind in _parts(content):
        if isinstance(kind, str):
            binary = {} if kind.startswith("text/") else {"format": "binary"}
            described[kind] = {"schema": {"type": "string"} | binary}
        else:
            described[JSON] = {"schema": schemas[kind]}
    return described


def _parts(content: Content | None) -> tuple[type | str, ...]:
    return content if isinstance(content, tuple) else (content,) if content else ()
