"""Makes an authored kernel zero its workgroup memory, as WGSL promises and wgpu-native doesn't.

Left alone, that memory holds what an earlier kernel put there, in whichever run. What can't be
read here with certainty is refused, and the compiler is given the very text that was read.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from scellis.entities.errors import Place, ScellisError
from scellis.entities.wgsl.constants import Unreadable
from scellis.entities.wgsl.module import Declaration, Module, Tokens, bracketed, module_of
from scellis.runtime.gpu import Program

_WORD = re.compile(r"\bworkgroup\b", re.ASCII)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_OURS = "scellis_zero"
_NEEDED = (
    "u32",
    "bool",
    "atomicStore",
    "workgroupBarrier",
)  # A module may declare these names anew.
_MOST_DEPTH, _MOST_PARTS = 32, 1024
# Mesa 22 would end longer loops early. Only the shader knows each size, so it checks this.
_MOST_ELEMENTS = 32768

Part = tuple[str, list[str], str]  # a place with a {} for each index, their counts, and its type


@lru_cache(256)
def zeroing(program: Program) -> Program:
    """The same program, each line in its place, whose entry point starts by clearing."""
    if not _WORD.search(program.source):
        return program
    module = module_of(program.source)
    if _WORD.search(module.code) and (odd := _NOT_ASCII.search(module.code)):
        what = f"U+{ord(odd[0]):04X} ({unicodedata.name(odd[0], 'unnamed')})"
        message = f"{what} can't stand outside the comments of a kernel with workgroup memory"
        place = Place(program.file, module.line_at(odd.start()))
        raise ScellisError.of("failed", message, "write it in ASCII", place)
    try:
        return program._replace(source=_rewritten(module, program.entry))
    except Unreadable as error:
        message = f"the kernel's workgroup memory can't be cleared: {error}"
        raise ScellisError.of("failed", message, at=Place(program.file)) from None


def _rewritten(module: Module, name: str) -> str:
    code, entry = module.code, module.declarations[name]
    if module.workgroup_variables != sum(map(_is_shared, module.declarations.values())):
        raise Unreadable("declare each variable once, as `var<workgroup> name: type;`")
    if not (variables := list(filter(_is_shared, module.reached_from(name)))):
        return code
    if _OURS in code or module.declarations.keys() & _NEEDED:
        raise Unreadable(f"the names {', '.join(_NEEDED)} and {_OURS}… are reserved")
    if not (head := re.search(rf"\bfn\s+{name}\s*\(([^{{]*\{{)", entry.text)):
        raise Unreadable(f"`{name}` is no function")
    parts, lane = _all_parts(module, variables), _lane(module, entry)
    parameter = "" if lane else f"@builtin(local_invocation_index) {_OURS}_lane: u32, "
    call = f"if (!{_OURS}({lane or f'{_OURS}_lane'})) {{ return; }} workgroupBarrier();"
    first, last = (entry.start + at for at in head.span(1))
    return "".join(
        [code[:first], parameter, code[first:last], call, code[last:], *_function(entry, parts)]
    )


def _is_shared(declared: Declaration) -> bool:
    return declared.kind == "var" and [*map(list, declared.template)] == [["workgroup"]]


def _lane(module: Module, entry: Declaration) -> str | None:
    """Where the entry point has its index in the workgroup already, since it can't have two."""
    for parameter in entry.parameters:
        struct = _resolved(module, parameter.type)[1]
        places = [(f".{each.name}", each) for each in (struct.members if struct else ())]
        for suffix, each in [("", parameter), *places]:
            if any("local_invocation_index" in e for e in each.attributes.get("builtin", ())):
                return parameter.name + suffix
    return None


def _resolved(module: Module, kind: Tokens) -> tuple[Tokens, Declaration | None]:
    """A type without its aliases, and its declaration if it is a struct."""
    for _ in range(_MOST_DEPTH):
        declared = module.declarations.get(kind[0]) if kind else None
        if not declared or declared.kind != "alias":
            return kind, declared
        kind = declared.value
    raise Unreadable(f"its aliases nest over {_MOST_DEPTH} deep")


def _all_parts(module: Module, variables: list[Declaration]) -> list[Part]:
    found = (part for each in variables for part in _parts(module, each.name, [], each.type, 0))
    if len(parts := list(islice(found, _MOST_PARTS + 1))) > _MOST_PARTS:
        raise Unreadable(f"its structs may have {_MOST_PARTS:,} members in all")
    return parts


def _parts(
    module: Module, place: str, counts: list[str], kind: Tokens, depth: int
) -> Iterator[Part]:
    """Down to scalars, vectors and matrices, since a type that holds an atomic has no zero."""
    kind, struct = _resolved(module, kind)
    arguments = bracketed(kind, 1)[0] if kind[1:] else []
    if depth > _MOST_DEPTH or not kind or not kind[0].isidentifier():
        raise Unreadable(f"it needs a plain type that nests at most {_MOST_DEPTH} deep")
    if struct and struct.members:
        for each in struct.members:
            yield from _parts(module, f"{place}.{each.name}", counts, each.type, depth + 1)
    elif kind[0] == "array" and len(arguments) == 2:
        longer = [*counts, _unsigned(arguments[1])]
        yield from _parts(module, f"{place}[{{}}]", longer, arguments[0], depth + 1)
    else:
        yield place, counts, "".join(kind)


def _function(entry: Declaration, parts: list[Part]) -> Iterator[str]:
    """The invocations of a workgroup share out the elements of each part."""
    lanes = _product([_unsigned(each) for each in entry.attributes.get("workgroup_size", ())])
    at, elements = f"{_OURS}_at", " + ".join(_product(counts) for _, counts, _ in parts)
    yield f"\nfn {_OURS}({_OURS}_lane: u32) -> bool {{\n"
    yield f"if ({elements} > {_MOST_ELEMENTS}u) {{ return false; }}\n"
    for place, counts, kind in parts:
        element = place.format(
            *(f"{at} / {_product(counts[n + 1 :])} % {count}" for n, count in enumerate(counts))
        )
        is_atomic = kind.startswith("atomic<")
        clear = f"atomicStore(&{element}, 0)" if is_atomic else f"{element} = {kind}()"
        rounds = f"var {at} = {_OURS}_lane; {at} < {_product(counts)}; {at} += {lanes}"
        yield f"for ({rounds}) {{ {clear}; }}\n"
    yield "return true;\n}\n"


def _unsigned(expression: Tokens) -> str:
    return f"u32({''.join(expression)})"


def _product(factors: list[str]) -> str:
    return f"({' * '.join(factors) or '1u'})"
