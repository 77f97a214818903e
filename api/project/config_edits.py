"""Edits of `scellis.toml` that keep its comments, its layout and its line ends."""

from collections.abc import Mapping
from typing import Any

import tomlkit

from scellis.entities.text import decode_text, encode_like
from scellis.project.config import CONFIG_FILE, editable_config
from scellis.project.session import Session

Key = tuple[str, str]
"""A table, and a key in it."""


def configured(session: Session, values: Mapping[Key, Any]) -> Session:
    """Set each key, or remove it where the value is None. A mapping updates a table in place."""
    raw = session.snapshot.raw(CONFIG_FILE)
    document = editable_config(text := decode_text(raw, CONFIG_FILE))
    for (name, key), value in values.items():
        table = document.setdefault(name, tomlkit.table())
        if value is None:
            del table[key]
        elif isinstance(value, Mapping):
            if not isinstance(table.get(key), Mapping):
                table[key] = tomlkit.inline_table()
            table[key].update(value)
        else:
            table[key] = value
    edited = tomlkit.dumps(document)
    return session if edited == text else session.edited({CONFIG_FILE: encode_like(raw, edited)})
