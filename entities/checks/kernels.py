"""What can be checked of a WGSL kernel on its own. `kernel_fit` holds it against its op."""

import re

from scellis.entities import limits
from scellis.entities.errors import Place
from scellis.entities.wgsl.module import without_comments

_BRACKET = re.compile(r"[(\[{]|[)\]}]")


def check_kernel(text: str, file: str) -> None:
    """Deep nesting crashes shader compilers, so it is refused here."""
    depth = 0
    for bracket in _BRACKET.finditer(without_comments(text)):
        depth = max(depth + (1 if bracket[0] in "([{" else -1), 0)
        if depth > limits.SOURCE_DEPTH:
            raise limits.too_deep(Place(file, text.count("\n", 0, bracket.start()) + 1))
