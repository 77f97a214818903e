"""Settling git's conflict markers in `[requires]` and `[sources]`."""

import subprocess
from pathlib import Path
from typing import Any

import tomlkit

from scellis.entities.errors import Place, ScellisError
from scellis.entities.text import decode_text, encode_like
from scellis.project.config import CONFIG_FILE, editable_config, parse_config
from scellis.resolver.merging import sides_of

_MERGED = ("requires", "sources")


def merged(raw: bytes, root: Path) -> tuple[bytes, dict[str, set[int]]]:
    """Our side, with what theirs added, changed or removed since the two parted; and the ids that
    each side requires at a version of its own, which keep ours until the user has chosen."""
    if len(sides := sides_of(decode_text(raw, CONFIG_FILE))) == 1:
        return raw, {}
    for side in sides:
        parse_config(side)
    ours, theirs, base = map(editable_config, (*sides, _ancestor(root)))
    for name in sorted({*ours, *theirs}.difference(_MERGED)):
        if ours.get(name) != theirs.get(name):
            raise _by_hand(f"merged branches disagree on [{name}]")
    contested = {}
    for name in _MERGED:
        if name in ours or name in theirs:
            table = ours.setdefault(name, tomlkit.table())
            for key in _merge_into(table, other := theirs.get(name, {}), base.get(name, {})):
                if name != "requires" or key not in table or key not in other:
                    raise _by_hand(f"merged branches disagree on {key}")
                contested[key] = {int(table[key]), int(other[key])}
    return encode_like(raw, tomlkit.dumps(ours)), contested


def _merge_into(ours: Any, theirs: Any, base: Any) -> list[str]:
    """Returns the keys that both sides changed."""
    clashing = []
    for key in [*theirs, *(key for key in ours if key not in theirs)]:
        if theirs.get(key) in (ours.get(key), base.get(key)):
            continue
        if ours.get(key) != base.get(key):
            clashing.append(key)
        elif key in theirs:
            ours[key] = theirs[key]
        else:
            del ours[key]
    return clashing


def _ancestor(root: Path) -> str:
    """The markers alone can't tell one side's addition from the other's removal."""
    command = ["git", "cat-file", "blob", f":1:./{CONFIG_FILE}"]
    try:
        stage = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        raise _by_hand("it has conflict markers, and git has no merge of it in progress") from None
    parse_config(text := decode_text(stage, CONFIG_FILE))
    return text


def _by_hand(message: str) -> ScellisError:
    hint = "choose between the conflict markers, then run `scellis lock`"
    return ScellisError.of("conflict", message, hint, Place(CONFIG_FILE))
