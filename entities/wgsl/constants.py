"""The integers that WGSL declarations depend on: indices, array lengths and workgroup sizes."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from scellis.entities.wgsl.module import Declaration, Tokens

_MOST_TOKENS, _MOST_DEPTH = 100, 24
_LITERAL = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19})[iu]?")


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# WGSL wants parentheses wherever its precedence differs from Python's, so Python can parse it.
_OPERATIONS: dict[Any, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _quotient,
    ast.Mod: lambda a, b: a - _quotient(a, b) * b,
    ast.LShift: lambda a, b: a << min(b, 64),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    "u32": operator.pos,
    "i32": operator.pos,
    "min": min,
    "max": max,
}


class Unreadable(Exception):
    """A declaration that can't be worked out. The text says which part."""


class Constants:
    def __init__(
        self, declarations: Mapping[str, Declaration], overrides: Mapping[str, float] | None = None
    ) -> None:
        self._declarations = declarations
        self._known = {name: int(value) for name, value in (overrides or {}).items()}

    def key_of(self, override: Declaration) -> str:
        """WebGPU knows an override by its `@id`, if it has one."""
        ids = override.attributes.get("id")
        return str(self.integer(ids[0])) if ids else override.name

    def integer(self, tokens: Tokens, depth: int = 0) -> int:
        try:
            if len(tokens) > _MOST_TOKENS or depth > _MOST_DEPTH:
                raise ValueError
            values = {}
            words = []
            for position, token in enumerate(tokens):
                is_operand = token.isidentifier() or token.isalnum()
                if is_operand and token not in _OPERATIONS:
                    values[token := f"v{position}"] = self._operand(tokens[position], depth)
                words.append(token)
            if len(words) == len(values) == 1:
                return values["v0"]
            text = " ".join(words).replace("> >", ">>")
            return _evaluate(ast.parse(text, mode="eval").body, values)
        except (ValueError, SyntaxError, KeyError, TypeError, ZeroDivisionError):
            raise Unreadable(f"`{' '.join(tokens)[:60]}` is not an integer constant") from None

    def _operand(self, token: str, depth: int) -> int:
        if literal := _LITERAL.fullmatch(token):
            return int(literal[1], 0)
        if token not in self._known:
            if (declared := self._declarations[token]).kind not in ("const", "override"):
                raise ValueError
            if not declared.value:
                raise Unreadable(f"the override `{token[:60]}` has no value")
            self._known[token] = self.integer(declared.value, depth + 1)
        return self._known[token]


def workgroup_size(entry: Declaration, constants: Constants) -> tuple[int, int, int]:
    sizes = [constants.integer(each) for each in entry.attributes.get("workgroup_size", ())]
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise Unreadable("it needs @workgroup_size, with one to three sizes of at least 1")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _evaluate(node: ast.expr, values: Mapping[str, int]) -> int:
    operation: object
    match node:
        case ast.Name(name):
            return values[name]
        case ast.BinOp(left, sign, right):
            operation, operands = type(sign), [left, right]
        case ast.UnaryOp(sign, operand):
            operation, operands = type(sign), [operand]
        case ast.Call(ast.Name(name), arguments):
            operation, operands = name, arguments
        case _:
            raise ValueError
    value = _OPERATIONS[operation](*(_evaluate(each, values) for each in operands))
    if abs(value) >= 2**63:
        raise ValueError
    return value
