"""Barriers that plainly only some invocations reach. WGSL forbids them, but wgpu compiles them.

This is a small part of WGSL's uniformity analysis, and finds nothing that the whole would allow.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from scellis.entities.wgsl.module import Declaration, Module

_OWN_IDS = {"local_invocation_id", "local_invocation_index", "global_invocation_id"}
_BARRIER = re.compile(r"\b(?:workgroup|storage)Barrier\s*\(")
_RETURN = re.compile(r"\breturn\b")
_DECLARED = re.compile(r"\b(?:let|const|var\b(?:\s*<\s*function\s*>)?)\s*\b(\w+)")
_LET = re.compile(r"\blet\s+(\w+)[^=;]{0,60}=([^;]{0,300});")
_BRANCH = re.compile(r"\b(?:if|while|switch)\b([^{};]{0,300})\{")
_NAME = re.compile(r"(?<![\w.])\w+")
# A call may give a uniform value for one that isn't.
_CALL = re.compile(r"\b(?![uif]32\b)\w+\s*\(")


def divergent_barriers(module: Module) -> Iterator[tuple[int, int]]:
    """The offset of each, and that of the branch which keeps some invocations from it."""
    if module.declarations.keys().isdisjoint(("workgroupBarrier", "storageBarrier")):
        for entry in module.of_kind("fn"):
            if "compute" in entry.attributes and _BARRIER.search(entry.text):
                for barrier, branch in _in_entry(module, entry):
                    yield entry.start + barrier, entry.start + branch


def _in_entry(module: Module, entry: Declaration) -> Iterator[tuple[int, int]]:
    text, varying = entry.text, _varying(module, entry)
    barriers, returns = ([m.start() for m in each.finditer(text)] for each in (_BARRIER, _RETURN))
    ends, outer = _blocks(text)
    for branch in _BRANCH.finditer(text):
        if _varies(branch[1], varying) and (start := branch.end() - 1) in ends:
            leaves = _first(returns, start, ends[start]) is not None
            end = ends.get(outer[start], 0) if leaves else ends[start]
            if (barrier := _first(barriers, start, end)) is not None:
                yield barrier, branch.start()


def _varying(module: Module, entry: Declaration) -> set[str]:
    """The invocation's ids and each `let` made of one, unless the name has a second meaning."""
    meanings = Counter(_DECLARED.findall(entry.text)) + Counter(e.name for e in entry.parameters)
    varying = {
        each.name
        for each in entry.parameters
        if meanings[each.name] == 1
        and any(_OWN_IDS.intersection(part) for part in each.attributes.get("builtin", ()))
    }
    for name, value in _LET.findall(entry.text):
        if meanings[name] == 1 and name not in module.declarations and _varies(value, varying):
            varying.add(name)
    return varying


def _varies(expression: str, varying: set[str]) -> bool:
    names = _NAME.findall(re.sub(r"\.\s+", ".", expression))
    return not _CALL.search(expression) and not varying.isdisjoint(names)


def _blocks(text: str) -> tuple[dict[int, int], dict[int, int]]:
    """By the offset of a `{`: that of its `}`, and that of the `{` around it."""
    ends, outer, opened = {}, {}, [-1]
    for brace in re.finditer("[{}]", text):
        if brace[0] == "{":
            outer[brace.start()] = opened[-1]
            opened.append(brace.start())
        elif opened[1:]:
            ends[opened.pop()] = brace.start()
    return ends, outer


def _first(offsets: list[int], start: int, end: int) -> int | None:
    at = bisect_left(offsets, start)
    return offsets[at] if at < len(offsets) and offsets[at] < end else None
