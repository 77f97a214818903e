"""Records as JSON Schema, for editors, for assistants and for the Studio's form.

It is draft-07, which every editor reads. It holds the fields and their types; the rules between
fields are the authoring check's. `x-picker` marks a field that names an entity, with the start of
its taxonomy, and `x-source` is the suffix of the record's code file.
"""

from typing import Any

import msgspec

from scellis.entities.entity import SOURCE_SUFFIXES
from scellis.entities.errors import ScellisError
from scellis.entities.roles.skeletons import SHORT_TAXONOMIES
from scellis.entities.roles.table import TAXONOMIES, schema_of
from scellis.entities.schema.field_notes import NOTES, PICKERS, TITLES
from scellis.entities.schema.records import Block, CompositeBlock, FunctionBlock, Op

Json = dict[str, Any]

_DIALECT = {"$schema": "http://json-schema.org/draft-07/schema#"}
_LAST = ("samples", "files", "origin")
_NOT_WRITTEN = {Op: "reference", FunctionBlock: "graph"}


def full_taxonomy(given: str) -> str:
    for taxonomy in TAXONOMIES:
        if f".{taxonomy}".endswith(f".{given}"):
            return taxonomy
    hint = f"choose one of {', '.join(SHORT_TAXONOMIES)}"
    raise ScellisError.of("input", f"{given!r} is not a taxonomy", hint)


def json_schema(taxonomy: str | None = None) -> Json:
    """Of one record of a taxonomy, with no `$ref`; or else of any file of records."""
    if taxonomy is not None:
        return _DIALECT | _record_schema(full_taxonomy(taxonomy))
    record = {
        "type": "object",
        "required": ["taxonomy"],
        "properties": {"taxonomy": {"enum": list(TAXONOMIES), "description": NOTES["taxonomy"]}},
        "allOf": [
            {
                "if": {"required": ["taxonomy"], "properties": {"taxonomy": {"const": each}}},
                "then": _defined(each),
            }
            for each in TAXONOMIES
        ],
    }
    return _DIALECT | {
        "title": "Scellis records",
        "if": {"type": "array"},
        "then": {"items": _defined("record")},
        "else": _defined("record"),
        "definitions": {"record": record} | {each: _record_schema(each) for each in TAXONOMIES},
    }


def source_suffix(taxonomy: str) -> str | None:
    """That of the usual code file: a `graph` takes a body's place, and a reference may be JS."""
    kind = schema_of(taxonomy)
    if kind and issubclass(kind, Block):
        return None if kind is CompositeBlock else ".js"
    return SOURCE_SUFFIXES.get(kind) if kind else None


def inlined_schema(kind: Any) -> Json:
    """The schema of any type that doesn't hold itself."""
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")
    return _inlined(root, definitions)


def _record_schema(taxonomy: str) -> Json:
    kind = schema_of(taxonomy)
    schema = _described(inlined_schema(kind))
    fields = schema["properties"]
    fields["taxonomy"]["const"] = taxonomy
    if kind in _NOT_WRITTEN:
        fields[_NOT_WRITTEN[kind]]["readOnly"] = True
    fields = dict(sorted(fields.items(), key=lambda field: field[0] in _LAST))
    return schema | {"title": taxonomy, "properties": fields, "x-source": source_suffix(taxonomy)}


def _defined(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def _inlined(schema: Json, definitions: Json) -> Json:
    found = dict(schema)
    if name := found.pop("$ref", None):
        found = definitions[name] | found
    if pair := found.pop("prefixItems", None):  # Each of a record's pairs has one type.
        found["items"] = pair[0]
    for key in ("items", "additionalProperties"):
        if isinstance(found.get(key), dict):
            found[key] = _inlined(found[key], definitions)
    if "anyOf" in found:
        found["anyOf"] = [_inlined(each, definitions) for each in found["anyOf"]]
    if "properties" in found:
        fields = found["properties"].items()
        found["properties"] = {name: _inlined(each, definitions) for name, each in fields}
    return found


def _described(schema: Json, picker: str | None = None) -> Json:
    """Add titles, notes and pickers in place. A part's `use` takes the picker of its field."""
    owner = schema.get("title")
    if "id" in (fields := schema.get("properties", {})):
        schema["properties"] = {"id": fields["id"]} | fields
    for name, field in fields.items():
        key = f"{owner}.{name}"
        own = picker if name == "use" else PICKERS.get(key)
        _described(field, own)
        field["title"] = TITLES.get(name) or name.replace("_", " ").capitalize()
        if note := NOTES.get(key) or NOTES.get(name):
            field["description"] = note
    for inner in (schema.get("items"), *schema.get("anyOf", ())):
        if inner:
            _described(inner, picker)
    if picker is not None and "properties" not in schema and schema.get("type") != "null":
        schema["x-picker"] = picker
    return schema
