"""Makes faulty kernels from a right one: each has one edit to the WGSL text, of a known class."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

Edit = tuple[str, str | Callable[[re.Match[str]], str]]  # a pattern, and what replaces one match

_SIZE = r"p\.(?:[A-Z]|batch|outNumel)\b"
_FLOAT = r"(?<![\w.])\d+\.\d+(?:e-?\d+)?"
_BOUND = r"(?<= < )[\w.()]+(?:, 0\)\))?(?=;)"  # of a loop
_SWAPS = {"p.M": "p.N", "p.N": "p.K", "p.K": "p.M", "p.H": "p.W", "p.W": "p.H", "p.D": "p.T"}

FAULTS: dict[str, list[Edit]] = {
    "off by one": [
        (" < ", " <= "),
        (" >= ", " > "),
        (r"(?<== )(0u|lane|start);", r"\1 + 1u;"),
        (r"(\b\w+\[[^\[\]]+)\]", r"\1 + 1u]"),
    ],
    "no bounds guard": [
        (r"if \(.* >= .*\) \{ return; \}", ""),
        (r"(?<=if )[\w.]+ < [\w.]+", "true"),
        (r"(?<=if \()[\w.]+ < [\w.]+", "true"),
        (r"(?<=&& )[\w. +]+ < [\w.]+", "true"),
        (r"min\((wanted|start \+ [^,]+), .*\);", r"\1;"),
        (r"wanted < rows", "true"),
    ],
    "swapped index": [
        (r"p\.[MNKHWD]\b", lambda match: _SWAPS[match[0]]),
        (r"\b(id|at|row|count)\.x\b", r"\1.y"),
        (r"\b(id|at)\.[yz]\b", r"\1.x"),
        (r"\bt([01])(?=\[)", lambda match: f"t{1 - int(match[1])}"),
        (r"(u32\(v\d+\))(\) \* u32\(v\d+\) \+ )(u32\(v\d+\))", r"\3\2\1"),
        (r"(\(batch\))( \* u32\(v\d+\) \+ )(u32\(v\d+\)|at\d+)", r"(\3)\2\1"),
    ],
    "dropped tail": [
        (_BOUND, r"\g<0> / 4u * 4u"),
        (_BOUND, r"max(\g<0>, 1u) - 1u"),
        (r"(>= |id\.\w < )(rows|p\.\w+)", r"\1\2 / 4u * 4u"),
        (r"(>= |id\.\w < )(rows|p\.\w+)", r"\1\2 - 1u"),
    ],
    "wrong constant": [
        (_FLOAT, lambda match: repr(float(match[0]) * 1.01 or 0.01)),
        (r"from_bits\(0x\w+\)", "0.01"),
        (r"(?<![\w.])(8|16|128|256)u", lambda match: f"{int(match[1]) // 2}u"),
    ],
    "lower precision": [
        (r"(\b(?:t\d|out)\[.*\] = |\w+ \+= |\b(?:part|v\d+) = )(.*);", r"\1quantizeToF16(\2);"),
        (r"(let (?:angle|across|partner|scale) = |from_[ab] = )(.*);", r"\1quantizeToF16(\2);"),
        # bfloat16, by dropping half of the bits
        (r"(\bout\[.*\] = |\+= )(.*);", r"\1bitcast<f32>(bitcast<u32>(\2) & 0xffff0000u);"),
    ],
    "no barrier": [(r"workgroupBarrier\(\);", "")],
    "right only at common sizes": [
        (_SIZE, r"((\g<0> + 7u) / 8u * 8u)"),
        (_SIZE, r"(1u << firstLeadingBit(\g<0>))"),
        (_SIZE, r"min(\g<0>, 1024u)"),
        (_SIZE, r"min(\g<0>, 8192u)"),
    ],
}


class Mutant(NamedTuple):
    fault: str
    line: int
    text: str  # of that line, after the edit
    source: str


def mutants_of(source: str, fault: str) -> list[Mutant]:
    """Every edit of this class, in the order of its patterns. Some may not compile."""
    return list({each.source: each for each in _edited(source, fault)}.values())


def _edited(source: str, fault: str) -> Iterator[Mutant]:
    lines = source.split("\n")
    for pattern, new in FAULTS[fault]:
        for number, line in enumerate(lines):
            code = "" if line.startswith(("@", "var<")) else re.split(r"//|/\*", line)[0]
            for match in re.finditer(pattern, code):
                put = match.expand(new) if isinstance(new, str) else new(match)
                text = line[: match.start()] + put + line[match.end() :]
                edited = "\n".join([*lines[:number], text, *lines[number + 1 :]])
                yield Mutant(fault, number + 1, text.strip(), edited)
