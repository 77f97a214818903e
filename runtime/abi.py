"""The default ABI: what the engine declares for a kernel, and how it fills it.

Group 0 binds the inputs in order, then the outputs, then the uniform `Params`. Its fields are
`outNumel`, `batch`, the shape symbols in sorted order, then the numeric attrs as declared.
"""

import math
import re
import struct
from typing import NamedTuple

from scellis.entities.binding import Binding
from scellis.entities.errors import ScellisError
from scellis.entities.kernel_fields import Recipe
from scellis.entities.records import Dispatch, Op
from scellis.entities.signature import DType
from scellis.entities.signature_check import ABI_NAMES, symbols_of
from scellis.entities.sizes import evaluate_size, names_in

STORED_AS: dict[DType, str] = {
    "f32": "f32",
    "f16": "f16",
    "i32": "i32",
    "u32": "u32",
    "bool": "u32",
}

_ATTR_TYPES = {"int": "i32", "float": "f32", "bool": "u32"}
_F32_OVERFLOW = 2.0**128 - 2.0**103

# WGSL's keywords and reserved words.
_RESERVED = frozenset(
    """alias break case const const_assert continue continuing default diagnostic discard else
    enable false fn for if let loop override requires return struct switch true var while
    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become
    binding_array cast catch class co_await co_return co_yield coherent column_major common compile
    compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete
    demote demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough
    filter final finally friend from fxgroup get goto groupshared highp impl implements import
    inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent
    noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
    precise precision premerge priv protected pub public readonly ref regardless register
    reinterpret_cast require resource restrict self set shared sizeof smooth snorm static
    static_assert static_cast std subroutine super target template this thread_local throw trait try
    type typedef typeid typename typeof union unless unorm unsafe unsized use using varying virtual
    volatile wgsl where with writeonly yield""".split()  # noqa: SIM905
)

_COMMENT_MARKS = re.compile(r"//|/\*|\*/|\n")
_CONSTANT = re.compile(r"\b(?:const|override)\s+(\w+)\s*(?::\s*\w+\s*)?=([^;]{1,200});")
_INTEGER_TYPES = re.compile(r"\b([0-9]+|0[xX][0-9a-fA-F]+)[iu]\b|\b[iu]32(?=\s*\()")


class Shader(NamedTuple):
    source: str  # without the declaration of `Params`
    recipe: Recipe | Dispatch | None = None

    @property
    def dispatch(self) -> Dispatch | None:
        return self.recipe.dispatch if isinstance(self.recipe, Recipe) else self.recipe


def field_name(name: str) -> str:
    """A symbol's or attr's field in `Params`. A reserved word gets a trailing `_`."""
    return name + "_" if name.rstrip("_") in _RESERVED else name


def params_struct(op: Op) -> str:
    """Append this to a kernel's source: `enable` directives must stay first."""
    fields = "".join(f"  {field_name(name)}: {kind},\n" for name, kind in _fields(op))
    return f"\nstruct Params {{\n{fields}}}\n"


def pack_params(op: Op, binding: Binding, batch: int, out_numel: int) -> bytes:
    values = binding.attrs | binding.symbols | {"outNumel": out_numel, "batch": batch}
    # A symbol that only an absent input has is 0.
    data = b"".join(_pack(kind, values.get(name, 0)) for name, kind in _fields(op))
    return data + bytes(-len(data) % 16)


def _fields(op: Op) -> list[tuple[str, str]]:
    sizes = [(name, "u32") for name in (*ABI_NAMES, *sorted(symbols_of(op)))]
    return sizes + [(attr.name, _ATTR_TYPES[attr.type]) for attr in op.attrs if attr.is_numeric]


def _pack(kind: str, value: float) -> bytes:
    if kind == "f32":
        return f32_bytes(value)
    return int(value).to_bytes(4, "little", signed=kind == "i32")


def f32_bytes(value: float) -> bytes:
    return struct.pack("<f", value * math.inf if abs(value) >= _F32_OVERFLOW else value)


def workgroup_size(source: str) -> tuple[int, int, int]:
    """The `@workgroup_size` of `main`, which may use the module's integer constants."""
    code = _without_comments(source)
    attributes = _attributes_of_main(code)
    match = re.search(r"@\s*workgroup_size\s*\(([^@]*)\)", attributes)
    sizes = [part for part in match[1].split(",") if part.strip()] if match else []
    constants = dict(reversed(_CONSTANT.findall(code)))
    try:
        x, y, z = (_constant(size, constants, depth=8) for size in (*sizes, "1", "1")[:3])
    except (ScellisError, KeyError, ValueError):
        x = y = z = 0
    if min(x, y, z) < 1:
        hint = "write `@compute @workgroup_size(64) fn main`, with integers or integer constants"
        raise ScellisError.of("failed", "the kernel's `main` has no readable workgroup size", hint)
    return x, y, z


def _attributes_of_main(code: str) -> str:
    match = re.search(r"\bfn\s+main\b", code)
    before = code[: match.start()] if match else ""
    return before[max(before.rfind("}"), before.rfind(";")) + 1 :][-1000:]


def _constant(text: str, constants: dict[str, str], depth: int) -> int:
    if not depth:
        raise ValueError(text)
    size = _INTEGER_TYPES.sub(r"\1", text)
    names = {name: _constant(constants[name], constants, depth - 1) for name in names_in(size)}
    return evaluate_size(size, names)


def _without_comments(source: str) -> str:
    """Block comments nest in WGSL."""
    kept, start, depth, in_line = [], 0, 0, False
    for mark in _COMMENT_MARKS.finditer(source):
        was_code = not (depth or in_line)
        if in_line:
            in_line = mark[0] != "\n"
        elif mark[0] == "/*":
            depth += 1
        elif depth:
            depth -= mark[0] == "*/"
        else:
            in_line = mark[0] == "//"
        if was_code:
            kept.append(source[start : mark.start() if depth or in_line else mark.end()])
        start = mark.end()
    return " ".join([*kept, "" if depth or in_line else source[start:]])
