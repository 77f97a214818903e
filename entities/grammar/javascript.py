"""Parses JavaScript in linear time.

tree-sitter always recovers from syntax errors. After very many, that takes it quadratic time or
overflows its stack, in steps that no deadline can cancel. Only its log tells of an error as it
happens, and that makes it ten times as slow. So a text that is too short for that many errors is
parsed without the log, and any other is ended after a few.
"""

import re
from functools import cache

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from scellis.entities import limits
from scellis.entities.errors import Place, ScellisError

SYNTAX_HINT = "a body is the inside of one JavaScript function"

_QUICK_BYTES = 2048  # full of errors, they take up to 2.4 s
_RECOVERIES = 100  # steps; one slip takes a few
_PIECE, _REREADS, _SPARE_BYTES = 256, 32, 4 * limits.MIB
_REST_OF_CHARACTER = re.compile(rb"[\x80-\xbf]+")
_POSITION = re.compile(r"row:(\d+)")


def parse_javascript(source: bytes, file: str) -> Node:
    """The tree may hold errors."""
    reading = _Reading(source, file)
    logger = reading.follow if len(source) > _QUICK_BYTES else None
    root = Parser(_language(), logger=logger).parse(reading.read).root_node
    reading.check_passes()
    if reading.gave_up and root.has_error:
        raise ScellisError.of(
            "record", "syntax error", SYNTAX_HINT, Place(file, reading.error_line)
        )
    return root


@cache
def _language() -> Language:
    return Language(tree_sitter_javascript.language())


class _Reading:
    """Gives the parser its text, and ends that early after too many errors or passes."""

    def __init__(self, source: bytes, file: str) -> None:
        self._source, self._file = source, file
        self._reads = (_REREADS * len(source) + _SPARE_BYTES) // _PIECE
        self._previous = self._again = self._recoveries = 0
        self._step = ""
        self.error_line: int | None = None

    @property
    def gave_up(self) -> bool:
        return self._recoveries > _RECOVERIES

    def read(self, offset: int, _: object) -> bytes:
        self._reads -= 1
        if self._reads < 0 or self.gave_up:
            return b""
        self._again = offset if offset < self._previous else self._again
        self._previous = offset
        # If the text ended right after a piece with half a character, tree-sitter would crash.
        rest = _REST_OF_CHARACTER.match(self._source, offset + _PIECE)
        return self._source[offset : rest.end() if rest else offset + _PIECE]

    def follow(self, _: object, logged: str) -> None:
        """The parser resumes a reading that has failed only when it has no other left."""
        if logged.startswith("process"):
            self._step = logged
        elif logged.startswith(("resume", "recover", "skip_token")):
            self._recoveries += 1
            self.error_line = self.error_line or int(_POSITION.findall(self._step)[0]) + 1

    def check_passes(self) -> None:
        """It reads an open comment or pattern again from each place that could start one."""
        if self._reads < 0:
            message = f"parsing it is past the limit of {_REREADS} passes over the text"
            hint = "close the comment or regular expression that starts near here"
            place = Place(self._file, self._source.count(b"\n", 0, self._again) + 1)
            raise ScellisError.of("limit", message, hint, place)
