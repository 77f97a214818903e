"""The two sides of a file in which git has left conflict markers."""

import re

_MARKER = re.compile(r"^(<{7,}|\|{7,}|={7,}|>{7,})(?: .*)?$\n?", re.MULTILINE)
# The sides that the text after each marker belongs to. `|` starts the common ancestor's.
_SIDES = {"<": (0,), "|": (), "=": (1,), ">": (0, 1)}


def sides_of(text: str) -> list[str]:
    """Ours and theirs, each with all that merged cleanly; or the text alone, without markers."""
    if "<<<<<<<" not in text:
        return [text]
    start, *parts = _MARKER.split(text)
    sides = [start], [start]
    for marker, part in zip(parts[::2], parts[1::2], strict=True):
        for side in _SIDES[marker[0]]:
            sides[side].append(part)
    return ["".join(side) for side in sides] if parts else [text]
