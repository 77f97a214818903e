"""The integers that WGSL declarations depend on: indices, array lengths and workgroup sizes."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from scellis.entities.wgsl.module import Declaration, Tokens

_MOST_TOKENS, _MOST_DEPTH = 100, 24
_OPERAND = re.compile(
    r"(?P<integer>0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19})[iu]?(?![\w.])"
    r"|(?P<float>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)[fh]?"
    r"|(?P<member>\.\w+)|(?P<name>\w+)(?P<call> ?\()?"
)
_VECTOR = re.compile(r"vec([234])([uif]?)")
_TEMPLATE = re.compile(r"\b(vec[234]) < ([uif])32 > ?")
_TIGHT = re.compile(r" (?=[.,)\]])|(?<=[.(\[]) |(?<=\w) (?=[(\[])|(?<=>) (?=>)")
_EXPONENT = re.compile(r"\b([0-9]+[eE]) ([-+]) ")
_READABLE = "write it with numbers, constants, vectors, arithmetic, casts, min, max or clamp"

Value = Any  # an int, a float, or a vector's tuple of them


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# WGSL wants parentheses wherever its precedence differs from Python's, so Python can parse it.
_OPERATIONS: dict[Any, Callable[..., Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a / b if isinstance(a + b, float) else _quotient(a, b),
    ast.Mod: lambda a, b: a - _quotient(a, b) * b,
    ast.LShift: lambda a, b: a << min(b, 64),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    "u32": int,
    "i32": int,
    "f32": float,
    "abs": abs,
    "clamp": lambda value, low, high: min(max(value, low), high),
    "ceil": lambda value: float(math.ceil(value)),
    "floor": lambda value: float(math.floor(value)),
    "sqrt": math.sqrt,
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
        self._known: dict[str, Value] = {
            name: int(value) if value == int(value) else value
            for name, value in (overrides or {}).items()
        }

    def key_of(self, override: Declaration) -> str:
        """WebGPU knows an override by its `@id`, if it has one."""
        ids = override.attributes.get("id")
        return str(self.integer(ids[0])) if ids else override.name

    def integer(self, tokens: Tokens) -> int:
        if not isinstance(value := self._value(tokens, 0), int):
            raise _no_integer(tokens)
        return value

    def _value(self, tokens: Tokens, depth: int) -> Value:
        values: dict[str, Value] = {}

        def named(found: re.Match[str]) -> str:
            if found["member"] or found["call"]:
                return found[0]
            values[name := f"v{len(values)}"] = self._operand(found, depth)
            return name

        try:
            if len(tokens) > _MOST_TOKENS or depth > _MOST_DEPTH:
                raise ValueError
            if (text := _OPERAND.sub(named, spelled(tokens))) in values:
                return values[text]
            return _evaluate(ast.parse(text, mode="eval").body, values)
        except (ValueError, SyntaxError, LookupError, TypeError, ArithmeticError):
            raise _no_integer(tokens) from None

    def _operand(self, found: re.Match[str], depth: int) -> Value:
        if not (name := found["name"]):
            return int(found["integer"], 0) if found["integer"] else float(found["float"])
        if name not in self._known:
            if (declared := self._declarations[name]).kind not in ("const", "override"):
                raise ValueError
            if not declared.value:
                raise Unreadable(f"the override `{name[:60]}` has no value")
            self._known[name] = self._value(declared.value, depth + 1)
        is_float = name in self._declarations and "f32" in self._declarations[name].type
        return _apply("f32", [self._known[name]]) if is_float else self._known[name]


def spelled(tokens: Tokens) -> str:
    """As WGSL again: a number such as `8.0` is several tokens."""
    return _EXPONENT.sub(r"\1\2", _TIGHT.sub("", _TEMPLATE.sub(r"\1\2", " ".join(tokens))))


def _no_integer(tokens: Tokens) -> Unreadable:
    return Unreadable(f"Scellis can't work out `{spelled(tokens)[:60]}` as an integer; {_READABLE}")


def workgroup_size(entry: Declaration, constants: Constants) -> tuple[int, int, int]:
    sizes = [constants.integer(each) for each in entry.attributes.get("workgroup_size", ())]
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise Unreadable("it needs @workgroup_size, with one to three sizes of at least 1")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _evaluate(node: ast.expr, values: Mapping[str, Value]) -> Value:
    operation: object
    match node:
        case ast.Name(name):
            return values[name]
        case ast.Attribute(vector, member):
            parts = _evaluate(vector, values)
            picked = tuple(parts["xyzwrgba".index(letter) % 4] for letter in member)
            return picked if picked[1:] else picked[0]
        case ast.Subscript(vector, index):
            return _evaluate(vector, values)[_evaluate(index, values)]
        case ast.BinOp(left, sign, right):
            operation, operands = type(sign), [left, right]
        case ast.UnaryOp(sign, operand):
            operation, operands = type(sign), [operand]
        case ast.Call(ast.Name(name), arguments):
            operation, operands = name, arguments
        case _:
            raise ValueError
    return _apply(operation, [_evaluate(each, values) for each in operands])


def _apply(operation: object, operands: list[Value]) -> Value:
    if vector := _VECTOR.fullmatch(str(operation)):
        parts = [part for each in operands for part in _spread(each, 1)]
        if len(whole := tuple(parts if parts[1:] else parts * int(vector[1]))) != int(vector[1]):
            raise ValueError
        return _apply(f"{vector[2]}32", [whole]) if vector[2] else whole
    if width := max((len(each) for each in operands if isinstance(each, tuple)), default=0):
        rows = zip(*(_spread(each, width) for each in operands), strict=True)
        return tuple(_apply(operation, list(row)) for row in rows)
    if not abs(value := _OPERATIONS[operation](*operands)) < 2**63:
        raise ValueError
    return value


def _spread(value: Value, width: int) -> tuple[Value, ...]:
    return value if isinstance(value, tuple) else (value,) * width
