"""What can be checked of a WGSL kernel on its own. `kernel_fit` holds it against its op."""

import re

from scellis.entities import limits
from scellis.entities.errors import Place, ScellisError
from scellis.entities.wgsl.module import module_of, without_comments
from scellis.entities.wgsl.uniformity import divergent_barriers

_BRACKET = re.compile(r"[(\[{]|[)\]}]")


def check_kernel(text: str, file: str) -> None:
    """Deep nesting crashes shader compilers, so it is refused here. So is an open block, for
    which a compiler would blame the declarations that the engine appends."""
    depth, open_braces = 0, []
    for bracket in _BRACKET.finditer(without_comments(text)):
        depth = max(depth + (1 if bracket[0] in "([{" else -1), 0)
        if depth > limits.SOURCE_DEPTH:
            raise limits.too_deep(Place(file, text.count("\n", 0, bracket.start()) + 1))
        if bracket[0] == "{":
            open_braces.append(bracket.start())
        elif bracket[0] == "}" and open_braces:
            open_braces.pop()
    if open_braces:
        at = Place(file, text.count("\n", 0, open_braces[-1]) + 1)
        hint = "add the missing `}`, at the end of this block or of one inside it"
        raise ScellisError.of("record", "the `{` on this line is never closed", hint, at)
    if "Barrier" in text:
        _check_barriers(text, file)


def _check_barriers(text: str, file: str) -> None:
    module = module_of(text)
    if found := next(divergent_barriers(module), None):
        barrier, branch = map(module.line_at, found)
        message = f"the branch at line {branch} lets only some invocations reach this barrier"
        hint = "WGSL needs all of a workgroup to reach it: guard the work, and not the barrier"
        raise ScellisError.of("record", message, hint, Place(file, barrier))
