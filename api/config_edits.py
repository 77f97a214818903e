"""Edits of `scellis.toml` that keep its comments, its layout and its line ends."""

from collections.abc import Mapping
from typing import Any

import tomlkit

from scellis.config import CONFIG_FILE, parse_config
from scellis.entities.errors import Place, ScellisError
from scellis.entities.text import decode_text, encode_like
from scellis.resolver.merging import sides_of
from scellis.session import Session

Key = tuple[str, str]
"""A table, and a key in it."""


def configured(session: Session, values: Mapping[Key, Any]) -> Session:
    """Set each key, or remove it where the value is None. A mapping updates a table in place."""
    raw = session.snapshot.raw(CONFIG_FILE)
    document = tomlkit.parse(text := decode_text(raw, CONFIG_FILE))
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


def merged(raw: bytes) -> bytes:
    """Both sides of a conflict, where they only add different entities or sources."""
    sides = sides_of(decode_text(raw, CONFIG_FILE))
    for side in sides:
        parse_config(side)
    ours, theirs = tomlkit.parse(sides[0]), tomlkit.parse(sides[-1])
    for name in ours.keys() | theirs.keys():
        if name not in ("requires", "sources"):
            _refuse_unless(ours.get(name) == theirs.get(name), f"[{name}]")
    for name in filter(theirs.__contains__, ("requires", "sources")):
        table = ours.setdefault(name, tomlkit.table())
        for key, item in theirs[name].items():
            _refuse_unless(table.setdefault(key, item) == item, f"{key} under [{name}]")
    return encode_like(raw, tomlkit.dumps(ours))


def _refuse_unless(agreed: bool, subject: str) -> None:
    if not agreed:
        hint = "choose between the conflict markers, then run `scellis lock`"
        message = f"merged branches disagree on {subject}"
        raise ScellisError.of("conflict", message, hint, Place(CONFIG_FILE))
