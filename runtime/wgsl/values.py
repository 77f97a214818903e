"""Writes a reference's values as WGSL statements.

Node 7 is the value `v7`; if it is an index, it counts in `at7`. In a tile, a value has one copy for
each position along the tiled indices that it varies with: `v7_0_3`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from scellis.entities.grammar.formula import Loop, Node
from scellis.entities.grammar.reference import Reference
from scellis.entities.kernels.default_abi import field_name
from scellis.runtime.wgsl.dispatch import BLOCK, TILE, UNROLL, WORKGROUP
from scellis.runtime.wgsl.functions import TYPES, apply, cast, constant, identity

COMBINE = {"sum": "+", "prod": "*", "min": "min", "max": "max"}

Extents = Mapping[str, int]  # for each index in scope, the node of its size
Spot = Mapping[str, int]  # a position in a tile


class Values:
    def __init__(
        self, reference: Reference, tiled: Sequence[str] = (), *, unrolled: bool = False
    ) -> None:
        self.unrolled = unrolled
        self.after_term: dict[int, str] = {}  # by reduction, a statement for each of its terms
        self.reference, self.formula, self.tiled = reference, reference.formula, tiled
        ports = (*reference.op.inputs, *reference.op.outputs)
        self.slots = {port.name: slot for slot, port in enumerate(ports)}

    def lines(
        self, numbers: Iterable[int], extents: Extents, shared: bool = False
    ) -> Iterator[str]:
        """The lanes of a row share the terms of a `shared` reduction."""
        for number in numbers:
            if loop := self.formula.loops.get(number):
                yield from self._reduction(number, loop, extents, shared)
                continue
            for spot in self.spots(self.formula.free[number]):
                value = self._expression(self.formula.nodes[number], extents, spot)
                yield f"let {self.name(number, spot)} = {value};"

    def loop(
        self, number: int, extents: Extents, first: str, end: str, step: str = "1u"
    ) -> Iterator[str]:
        """Declare a reduction's value, over these of its terms."""
        loop, kind = self.formula.loops[number], self.formula.nodes[number].kind
        how, counter, block = COMBINE[loop.how], self.counter(loop.over), f"{BLOCK}u * {step}"
        totals = {self.name(number, spot): spot for spot in self.spots(self.formula.free[number])}
        yield from (f"var {total} = {identity(loop.how, kind)};" for total in totals)
        yield f"for (var start = {first}; start < {end}; start += {block}) {{"
        yield from (f"var part_{total} = {identity(loop.how, kind)};" for total in totals)
        yield f"let stop = min(start + {block}, {end});"
        body = list(self.lines(loop.body, {**extents, loop.over: loop.extent}))
        for total, spot in totals.items():
            terms = [f"part_{total}", self.name(loop.term, spot)]
            body.append(f"part_{total} = {apply(how, kind, terms)};")
        body += [self.after_term[number]] if number in self.after_term else []
        yield from self.counted(counter, "start", "stop", step, body)
        yield from (f"{total} = {apply(how, kind, [total, f'part_{total}'])};" for total in totals)
        yield "}"

    def counted(
        self, counter: str, first: str, end: str, step: str, body: Sequence[str]
    ) -> Iterator[str]:
        """A loop. Unrolling it changes the order of no step."""
        if not self.unrolled:
            yield f"for (var {counter} = {first}; {counter} < {end}; {counter} += {step}) {{"
            yield from [*body, "}"]
            return
        yield f"var next = {first};"
        yield f"for (; next + {UNROLL - 1}u * {step} < {end}; next += {UNROLL}u * {step}) {{"
        for turn in range(UNROLL):
            yield from ["{", f"let {counter} = next + {turn}u * {step};", *body, "}"]
        yield "}"
        yield f"for (var {counter} = next; {counter} < {end}; {counter} += {step}) {{"
        yield from [*body, "}"]

    def spots(self, indices: Iterable[str]) -> list[Spot]:
        names = [name for name in self.tiled if name in indices]
        return [dict(zip(names, at, strict=True)) for at in product(range(TILE), repeat=len(names))]

    def name(self, number: int, spot: Spot) -> str:
        free = self.formula.free[number]
        return f"v{number}" + "".join(f"_{spot[name]}" for name in self.tiled if name in free)

    def counter(self, index: str, spot: Spot | None = None) -> str:
        return f"at{self.formula.index(index)}" + (
            f"_{spot[index]}" if spot and index in spot else ""
        )

    def address(self, tensor: str, positions: Sequence[str]) -> str:
        slot = self.slots[tensor]
        steps = (f"{position} * w.stride{slot}_{dim}" for dim, position in enumerate(positions))
        return " + ".join([f"base{slot}", *steps])

    def _expression(self, node: Node, extents: Extents, spot: Spot) -> str:
        match node.op:
            case "const":
                return constant(node.value, node.kind)
            case "param":
                return f"{TYPES[node.kind]}(w.p.{field_name(node.value)})"
            case "index":
                return f"i32({self.counter(node.value, spot)})"
            case "read":
                return self._read(node, extents, spot)
        args = [self.name(arg, spot) for arg in node.args]
        kind = self.formula.nodes[node.args[-1]].kind
        return cast(args[0], kind, node.kind) if node.op == "cast" else apply(node.op, kind, args)

    def _read(self, node: Node, extents: Extents, spot: Spot) -> str:
        """A position outside the tensor reads as 0, and so does an absent input."""
        if node.value not in self.reference.dtypes:
            return constant(0, node.kind)
        rank = len(node.args) // 2
        positions, guards = [], []
        for position, size in zip(node.args[:rank], node.args[rank:], strict=True):
            positions.append(f"u32({self.name(position, spot)})")
            index = self.formula.nodes[position]
            if index.op != "index" or extents[index.value] != size:
                guards.append(f"({positions[-1]} < u32(v{size}))")
        tensor, kind, inside = f"t{self.slots[node.value]}", TYPES[node.kind], " & ".join(guards)
        address = self.address(node.value, positions)
        if not guards:
            return f"{kind}({tensor}[{address}])"
        return f"select({kind}(), {kind}({tensor}[select(0u, {address}, {inside})]), {inside})"

    def _reduction(self, number: int, loop: Loop, extents: Extents, shared: bool) -> Iterator[str]:
        first, step = lanes(shared)
        yield from self.loop(number, extents, first, f"u32(max(v{loop.extent}, 0))", step)
        if shared:
            kind = self.formula.nodes[number].kind
            pair = [f"bitcast<{TYPES[kind]}>(partials[{at}])" for at in ("thread", "thread + gap")]
            yield from _combine_lanes(
                f"v{number}", TYPES[kind], apply(COMBINE[loop.how], kind, pair)
            )


def lanes(shared: bool) -> tuple[str, str]:
    """The first of a row's steps that an invocation takes, and the distance to its next."""
    return ("thread", f"{WORKGROUP}u") if shared else ("0u", "1u")


def _combine_lanes(total: str, kind: str, combined: str) -> list[str]:
    return [
        f"partials[thread] = bitcast<u32>({total});",
        "workgroupBarrier();",
        f"for (var gap = {WORKGROUP // 2}u; gap > 0u; gap /= 2u) {{",
        f"if (thread < gap) {{ partials[thread] = bitcast<u32>({combined}); }}",
        "workgroupBarrier();",
        "}",
        f"{total} = bitcast<{kind}>(partials[0]);",
        "workgroupBarrier();",
    ]
