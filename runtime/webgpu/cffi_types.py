"""Makes cffi's parsing of type strings cheap, which is otherwise half of a worker's start-up.

For each string, such as "WGPUBufferDescriptor *", cffi has pycparser read a `typedef` of every name
that it knows: hundreds, for wgpu. Only the names in the string bear on how it parses. cffi offers
no public way to say so, hence the private names here, which the bound on its version covers.
"""

import copy
import re
from typing import Any

from cffi.cparser import Parser

# A fifth of wgpu's header names a pointer type for each function, and nothing uses those.
_POINTER_TYPES = re.compile(r"^typedef [^;(]*\(\*WGPUProc\w+\).*;$", re.MULTILINE)
_parse_among_all = Parser._parse


def _parse_among_mentioned(parser: Any, source: str) -> Any:
    source = _POINTER_TYPES.sub("", source)
    mentioned = {f"typedef {word}" for word in re.findall(r"[\w$]+", source)}
    narrow = copy.copy(parser)
    narrow._declarations = mentioned & parser._declarations.keys()
    return _parse_among_all(narrow, source)


def declare_only_what_is_mentioned() -> None:
    Parser._parse = _parse_among_mentioned
