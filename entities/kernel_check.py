"""What can be checked of a WGSL kernel without a device. Its proof does the rest."""

import re

from scellis.entities import limits
from scellis.entities.errors import Place, ScellisError

_TOKEN = re.compile(r"//.*|/\*|\*/|[(\[{]|[)\]}]|\bfn\s+main\b")
_COMMENT_EDGE = re.compile(r"/\*|\*/")


def check_kernel(text: str, file: str) -> None:
    """Deep nesting crashes shader compilers, so it is refused here."""
    depth = comments = position = 0
    has_entry = False
    while token := (_COMMENT_EDGE if comments else _TOKEN).search(text, position):
        position = token.end()
        if token[0] == "/*":
            comments += 1  # WGSL's block comments nest.
        elif token[0] == "*/":
            comments = max(comments - 1, 0)
        elif token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        has_entry |= token[0].startswith("fn")
        if depth > limits.SOURCE_DEPTH:
            raise limits.too_deep(Place(file, text.count("\n", 0, position) + 1))
    if not has_entry:
        hint = "name the @compute function `main`"
        raise ScellisError.of("record", "the kernel has no `fn main`", hint, Place(file, 1))
