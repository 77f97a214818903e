"""Authored text, made safe to print."""

import re

# Control characters but tab and newline, line separators, overrides of the writing direction and
# lone surrogates.
_UNPRINTABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """JSON stays the same document: what it may hold unescaped is spelled as JSON spells it."""
    return _UNPRINTABLE.sub(lambda match: _spelled(ord(match[0])), text)


def _spelled(code: int) -> str:
    return ascii(chr(code))[1:-1] if code < 0x20 else f"\\u{code:04x}"
