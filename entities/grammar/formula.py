"""The typed graph that a reference stands for. The oracle and generated kernels both read it.

Nodes are numbered after their arguments and equal nodes are one, so every pass is a loop. An index
is known by its name, and a reduction's body holds only the nodes that vary with its index: all
else is computed once, outside it.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from scellis.entities.errors import ScellisError
from scellis.entities.grammar.syntax import COMPARISONS
from scellis.entities.limits import SOURCE_DEPTH
from scellis.entities.schema.signature import BATCH, DType

Kind = Literal["bool", "i32", "u32", "float"]

KINDS: dict[DType, Kind] = {
    "f32": "float", "f16": "float", "i32": "i32", "u32": "u32", "bool": "bool",
}  # fmt: skip
REDUCTIONS = ("sum", "prod", "min", "max")
INTEGERS: dict[Kind, range] = {"i32": range(-(2**31), 2**31), "u32": range(2**32)}
MAX_INDICES = 24
MAX_STEPS = 2_000_000

_REAL = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
asinh acosh atanh erf sigmoid softplus"""
_ROUNDINGS = {"floor", "ceil", "round", "trunc"}
_LOGIC = {"and": 2, "or": 2, "not": 1}
_TESTS = {"isnan": 1, "isinf": 1}
_ON_FLOATS = dict.fromkeys(_REAL.split(), 1) | {"/": 2, "pow": 2, "atan2": 2} | _TESTS
_ON_NUMBERS = dict.fromkeys(("neg", "pos", "abs", "sign", *_ROUNDINGS), 1)
_ON_NUMBERS |= dict.fromkeys(("+", "-", "*", "//", "%", "min", "max", *COMPARISONS), 2)
ARITY = _ON_FLOATS | _ON_NUMBERS | _LOGIC | {"where": 3}


class Node(NamedTuple):
    """`op` is a key of ARITY, or const, param, index, read, cast or reduce."""

    op: str
    kind: Kind
    args: tuple[int, ...] = ()
    value: Any = None  # a constant, or the name of a param, an index or an input


class Loop(NamedTuple):
    how: str
    over: str  # the index
    extent: int
    term: int
    body: list[int]  # the nodes that vary with the index
    captures: list[int]  # the others that it needs
    steps: int  # how many nodes it unfolds to
    depth: int


class Formula:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # For each node, the indices that it varies with, and the dimensions that each one indexes.
        self.free: list[dict[str, frozenset[int]]] = []
        self.loops: dict[int, Loop] = {}
        self._numbers: dict[tuple[Node, str], int] = {}
        self._floats: dict[int, int] = {}  # integer nodes in float arithmetic, which can't wrap
        self._integers: dict[int, int] = {}  # float choices among integers, with every bit kept
        self._steps = 0

    def const(self, value: float) -> int:
        if isinstance(value, float) or not -(2**31) <= value < 2**32:
            return self._add(Node("const", "float", value=float(value)))
        return self._add(Node("const", "i32" if value < 2**31 else "u32", value=int(value)))

    def param(self, name: str, kind: Kind) -> int:
        return self._add(Node("param", kind, value=name))

    def index(self, name: str) -> int:
        return self._add(Node("index", "i32", value=name), {name: frozenset()})

    def read(self, name: str, kind: Kind, at: list[int], sizes: list[int], batched: bool) -> int:
        """The node's arguments are the position, then the size, of each dimension."""
        at = [self.cast(self.call("floor", each), "i32") for each in at]
        free: dict[str, frozenset[int]] = {BATCH: frozenset()} if batched else {}
        for position, size in zip(at, sizes, strict=True):
            if self.nodes[position].op == "index":
                index = self.nodes[position].value
                free[index] = free.get(index, frozenset()) | {size}
        read = self._add(Node("read", kind, (*at, *sizes), name), free)
        if kind in {"i32", "u32"}:
            self._floats[read] = self._add(Node("cast", "float", (read,)))
        return read

    def cast(self, number: int, kind: Kind) -> int:
        node = self.nodes[number]
        if node.kind == kind:
            return number
        if kind == "float" and node.op == "const":
            return self.const(float(node.value))
        if kind == "float" and number in self._floats:
            return self._floats[number]
        if number in self._integers and self.nodes[self._integers[number]].kind == kind:
            return self._integers[number]
        if kind == "bool":
            return self.call("!=", number, self.const(0))
        return self._add(Node("cast", kind, (number,)))

    def call(self, op: str, *args: int) -> int:
        first = self.nodes[args[0]]
        if op == "pos" or (op in _ROUNDINGS and first.kind != "float"):
            return args[0]
        if op == "neg" and first.op == "const":
            return self.const(-first.value)
        tests = [self.cast(args[0], "bool")] if op == "where" else []
        operands = args[len(tests) :]
        kind: Kind = (
            "bool" if op in _LOGIC else "float" if op in _ON_FLOATS else self._widest(operands)
        )
        typed = (*tests, *(self.cast(arg, kind) for arg in operands))
        is_test = op in COMPARISONS or op in _TESTS
        number = self._add(Node(op, "bool" if is_test else kind, typed))
        wide = op == "*" or any(arg in self._floats for arg in operands)
        if kind != "float" and wide and op in {"+", "-", "*", "neg", "where"}:
            floats = (self.cast(arg, "float") for arg in operands)
            self._floats[number] = self.call(op, *tests, *floats)
        if kind == "float" and op in {"where", "min", "max"} and (whole := self._whole(operands)):
            self._integers[number] = self.call(op, *tests, *whole)
        return number

    def _whole(self, operands: Iterable[int]) -> list[int] | None:
        """The operands as integers of one kind, if only literals such as 0.0 make them floats."""
        numbers = [self._integers.get(each, each) for each in operands]
        nodes = [self.nodes[each] for each in numbers]
        kinds = {node.kind for node in nodes if node.op != "const"}
        if len(kinds) != 1 or not (span := INTEGERS.get(kinds.pop())):
            return None
        for at, node in enumerate(nodes):
            if node.op == "const":
                if not float(node.value).is_integer() or int(node.value) not in span:
                    return None
                numbers[at] = self.const(int(node.value))
        return numbers

    def reduce(self, how: str, index: str, extent: int, term: int) -> int:
        kind = self._widest([term])
        term = self.cast(term, kind)
        body, captures = self._walk([term], index)
        inner = [self.loops[each] for each in body if each in self.loops]
        depth = 1 + max((loop.depth for loop in inner), default=0)
        if depth > SOURCE_DEPTH:
            raise ScellisError.of("limit", f"reductions nest more than {SOURCE_DEPTH} levels deep")
        steps = len(body) + len(captures) + sum(loop.steps for loop in inner)
        self.spend(steps)
        free = {name: sizes for name, sizes in self.free[term].items() if name != index}
        free = _merged(free, self.free[extent])
        number = self._add(Node("reduce", kind, (term, extent), (how, index)), free, merge=False)
        self.loops[number] = Loop(how, index, extent, term, body, captures, steps, depth)
        if kind != "float" and how in {"sum", "prod"}:
            self._floats[number] = self.reduce(how, index, extent, self.cast(term, "float"))
        return number

    def needs(self, number: int) -> tuple[int, ...]:
        """What must be computed before this node, in its own scope."""
        loop = self.loops.get(number)
        return (loop.extent, *loop.captures) if loop else self.nodes[number].args

    def schedule(self, *roots: int) -> list[int]:
        """The nodes to compute for these, in order, without the bodies of reductions."""
        return self._walk(roots, None)[0]

    def reached(self, *roots: int) -> list[int]:
        """These nodes and all that they take, in order, with the bodies of reductions."""
        found, pending = set(), list(roots)
        while pending:
            if (number := pending.pop()) not in found:
                found.add(number)
                pending += self.nodes[number].args
        return sorted(found)

    def from_data(self) -> set[int]:
        """The nodes whose value depends on a tensor's elements."""
        found: set[int] = set()
        for number, node in enumerate(self.nodes):
            if node.op == "read" or not found.isdisjoint(node.args):
                found.add(number)
        return found

    def _walk(self, roots: Iterable[int], index: str | None) -> tuple[list[int], list[int]]:
        inside, outside, pending = set(), set(), list(roots)
        while pending:
            number = pending.pop()
            if index is not None and index not in self.free[number]:
                outside.add(number)
            elif number not in inside:
                inside.add(number)
                pending.extend(self.needs(number))
        return sorted(inside), sorted(outside)

    def _widest(self, numbers: Iterable[int]) -> Kind:
        kinds = {self.nodes[number].kind for number in numbers}
        return "float" if "float" in kinds else "u32" if "u32" in kinds else "i32"

    def _add(
        self, node: Node, free: dict[str, frozenset[int]] | None = None, *, merge: bool = True
    ) -> int:
        key = (node, repr(node.value))  # 0.0 equals -0.0, but they are different constants
        if key not in self._numbers:
            free = free or {}
            for arg in node.args if merge else ():
                free = _merged(free, self.free[arg])
            if len(free) > MAX_INDICES:
                message = f"one value depends on more than {MAX_INDICES} indices or unknown names"
                raise ScellisError.of("limit", message)
            self.spend(1)
            self._numbers[key] = len(self.nodes)
            self.nodes.append(node)
            self.free.append(free)
        return self._numbers[key]

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ScellisError.of("limit", f"the reference unfolds to over {MAX_STEPS} steps")


def _merged(
    first: dict[str, frozenset[int]], second: dict[str, frozenset[int]]
) -> dict[str, frozenset[int]]:
    if not first or not second or first == second:
        return first or second
    return first | {name: sizes | first.get(name, sizes) for name, sizes in second.items()}
