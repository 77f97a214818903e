"""JSON values as YAML, in the style in which people write records: short values on one line."""

import json
import re
from typing import Any

_ON_ONE_LINE = 90  # characters
_WORDS = re.compile(r"[A-Za-z_$][\w$./@+*()' ,-]*(?<! )", re.ASCII)
_KEYWORDS = {"null", "true", "false"}


def inline(value: Any, *, in_flow: bool = True) -> str:
    """Floats that JSON lacks are spelled out by then, as `digests.spell_floats` does it."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{inline(key)}: {inline(each)}" for key, each in _pairs(value))
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if (
        _WORDS.fullmatch(value)
        and value.lower() not in _KEYWORDS
        and not (in_flow and "," in value)
    ):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)


def entry_lines(key: str, value: Any) -> list[str]:
    """One field of a block mapping."""
    text = inline(value, in_flow=False)
    table = isinstance(value, list) and any(isinstance(each, dict) for each in value)
    if not (table or _is_long(value, text)):
        return [f"{inline(key)}: {text}"]
    return [f"{inline(key)}:", *(f"  {line}" for line in _block_lines(value))]


def item_lines(value: Any) -> list[str]:
    """One element of a block list."""
    text = inline(value, in_flow=False)
    first, *rest = _block_lines(value) if _is_long(value, text) else [text]
    return [f"- {first}", *(f"  {line}" for line in rest)]


def record_text(record: dict[str, Any]) -> str:
    return "\n".join(_block_lines(record) or ["{}"]) + "\n"


def _pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    return sorted(mapping.items(), key=lambda pair: pair[0] != "id")


def _is_long(value: Any, text: str) -> bool:
    return isinstance(value, dict | list) and len(text) > _ON_ONE_LINE


def _block_lines(value: dict[str, Any] | list[Any]) -> list[str]:
    if isinstance(value, dict):
        return [line for key, each in _pairs(value) for line in entry_lines(key, each)]
    return [line for each in value for line in item_lines(each)]
