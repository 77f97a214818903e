"""The reference grammar's constants and functions as WGSL expressions. Floats are always f32."""

import math
import re
import struct
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from scellis.entities.grammar.formula import Kind
from scellis.entities.grammar.syntax import COMPARISONS
from scellis.runtime.abi import f32_bytes

TYPES: dict[Kind, str] = {"float": "f32", "i32": "i32", "u32": "u32", "bool": "bool"}

_INFIX = {op: op for op in ("+", "-", "*", *COMPARISONS)} | {"and": "&", "or": "|"}
_NAMES = {"/": "quotient", "//": "floordiv", "%": "mod"}
_RANGES: dict[Kind, tuple[float, float]] = {
    "float": (-math.inf, math.inf),
    "i32": (-(2**31), 2**31 - 1),
    "u32": (0, 2**32 - 1),
}
_CALLED = re.compile(r"\b(\w+)\(")


def constant(value: float, kind: Kind) -> str:
    if kind == "float":
        return f"from_bits({struct.unpack('<I', f32_bytes(value))[0]:#x}u) /* {value!r} */"
    return f"const_{kind}({int(value)})"


def identity(how: str, kind: Kind) -> str:
    low, high = _RANGES[kind]
    return constant({"sum": 0, "prod": 1, "min": high, "max": low}[how], kind)


def cast(value: str, source: Kind, target: Kind) -> str:
    return f"f32_to_{target}({value})" if source == "float" else f"{TYPES[target]}({value})"


def apply(op: str, kind: Kind, args: Sequence[str]) -> str:
    """`kind` is that of the operands."""
    own = f"{_NAMES.get(op, op)}_{TYPES[kind]}"
    if own in _library():
        return f"{own}({', '.join(args)})"
    if op == "!=":  # WGSL's own may be false for NaN.
        return f"!({args[0]} == {args[1]})"
    if op in _INFIX:
        return f"{args[0]} {_INFIX[op]} {args[1]}"
    if op in {"neg", "not"}:
        return ("-" if op == "neg" else "!") + args[0]
    if op == "where":
        return f"select({args[2]}, {args[1]}, {args[0]})"
    return f"{op}({', '.join(args)})"


def definitions_for(code: str) -> list[str]:
    """The library's entries that this code reaches."""
    library, pending = _library(), [code]
    needed: set[str] = set()
    while pending:
        for name in set(_CALLED.findall(pending.pop())) & library.keys() - needed:
            needed.add(name)
            pending.append(library[name])
    return [text for name, text in library.items() if name in needed]


@cache
def _library() -> dict[str, str]:
    library = files("scellis.runtime.wgsl").joinpath("library.wgsl")
    entries = library.read_text("utf-8").split("\n\n")
    heads = ((re.search(r"^fn (\w+)", entry, re.MULTILINE), entry) for entry in entries)
    return {head[1]: entry.strip() for head, entry in heads if head}
