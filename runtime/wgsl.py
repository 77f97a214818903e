"""Generates a default-ABI kernel from an op's reference.

The text depends on the op and the dtypes, never on sizes or attrs. Of the author's text only the
checked names of `Params` fields reach it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from scellis.entities.binding import Binding
from scellis.entities.formula import Loop, Node
from scellis.entities.records import REDUCER, Op, Reducer
from scellis.entities.reducers import pair_of, reducer_in
from scellis.entities.reference import Reference, reference_for
from scellis.entities.signature import BATCH, DType, Port
from scellis.runtime.abi import STORED_AS, Shader, field_name
from scellis.runtime.wgsl_dispatch import BLOCK, WORKGROUP, Plan, dispatch_of, plan_output
from scellis.runtime.wgsl_functions import TYPES, apply, cast, constant, definitions_for, identity
from scellis.runtime.wgsl_tree import TREE_GROUPS, tree

_COMBINE = {"sum": "+", "prod": "*", "min": "min", "max": "max"}

Extents = Mapping[str, int]


def generate(op: Op, text: str, binding: Binding) -> Shader:
    if op.taxonomy == REDUCER:
        return _tree_reduction(reducer_in(text), binding.inputs["x"].dtype)
    reference = reference_for(op, text, binding)
    writer = _Writer(reference)
    plans = [plan_output(reference, port) for port in op.outputs]
    lines = list(writer.declarations(shares=any(plan.reduces for plan in plans)))
    for port, plan in zip(op.outputs, plans, strict=True):
        lines += writer.output(port, plan)
    lines += [
        f"@compute @workgroup_size({WORKGROUP})",
        "fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) count: vec3<u32>,",
        "        @builtin(local_invocation_index) thread: u32) {",
        *(
            f"fill{writer.slots[port.name]}(id.y * count.x + id.x, count.x * count.y, thread);"
            for port in op.outputs
        ),
        "}",
    ]
    return _shader(lines, plans)


def _tree_reduction(reducer: Reducer, dtype: DType) -> Shader:
    pair = Reference(*pair_of(reducer), dict.fromkeys(("a", "b", "out"), dtype))
    commutative = "commutative" in reducer.laws
    lines = [
        *_bindings([(0, dtype, "read"), (1, dtype, "read_write")], 2),
        *tree(_CombineWriter(pair).body(), dtype, commutative=commutative),
    ]
    return _shader(lines, [Plan([BATCH], [], True, TREE_GROUPS)])


def _bindings(tensors: Sequence[tuple[int, DType, str]], params: int) -> Iterator[str]:
    """Each tensor has a slot, a dtype and its access."""
    if any(dtype == "f16" for _, dtype, _ in tensors):
        yield "enable f16;"
    for slot, dtype, access in tensors:
        variable = f"var<storage, {access}> t{slot}: array<{STORED_AS[dtype]}>"
        yield f"@group(0) @binding({slot}) {variable};"
    yield f"@group(0) @binding({params}) var<uniform> p: Params;"


def _shader(lines: Iterable[str], plans: Sequence[Plan]) -> Shader:
    code = "\n".join(_indented(lines))
    return Shader("\n\n".join([code, *definitions_for(code)]) + "\n", dispatch_of(plans))


def _indented(lines: Iterable[str]) -> Iterator[str]:
    depth = 0
    for line in lines:
        depth -= line.startswith("}")
        yield "  " * depth + line
        depth += line.endswith("{")


class _Writer:
    """Node 7 is the value `v7`; if it is an index, it counts in `at7`."""

    def __init__(self, reference: Reference) -> None:
        self.reference, self.formula = reference, reference.formula
        ports = (*reference.op.inputs, *reference.op.outputs)
        self.slots = {port.name: slot for slot, port in enumerate(ports)}

    def declarations(self, *, shares: bool) -> Iterator[str]:
        tensors = [
            (self.slots[name], dtype, "read" if name in self.reference.inputs else "read_write")
            for name, dtype in self.reference.dtypes.items()
        ]
        yield from _bindings(tensors, len(self.slots))
        if shares:
            yield f"var<workgroup> partials: array<u32, {WORKGROUP}>;"

    def output(self, port: Port, plan: Plan) -> Iterator[str]:
        formula, slot = self.formula, self.slots[port.name]
        value, extents = self.reference.outputs[port.name]
        sizes = {BATCH: "p.batch"} | {name: f"u32(v{size})" for name, size in extents.items()}
        shapes = formula.schedule(*extents.values())
        rest = sorted(set(formula.schedule(value)) - set(shapes))
        per_column = [
            each for each in rest if not formula.free[each].keys().isdisjoint(plan.columns)
        ]
        offset = _offset([(self._counter(name), size) for name, size in sizes.items()])
        store = f"t{slot}[{offset}] = {STORED_AS[self.reference.dtypes[port.name]]}(v{value});"

        yield f"fn fill{slot}(workgroup: u32, workgroups: u32, thread: u32) {{"
        yield from self._values(shapes, extents)
        yield f"let rows = {_product(sizes[name] for name in plan.rows)};"
        yield from _choose_row(plan)
        yield from self._unravel("row", plan.rows, sizes)
        yield from self._values(sorted(set(rest) - set(per_column)), extents, shared=True)
        if plan.reduces:
            yield f"let columns = {_product(sizes[name] for name in plan.columns)};"
            yield "for (var column = lane; column < columns; column += lanes) {"
            yield from self._unravel("column", plan.columns, sizes)
            yield from self._values(per_column, extents)
        yield from [store, "}", "}"] if plan.reduces else [store, "}"]

    def _counter(self, index: str) -> str:
        return "batch" if index == BATCH else f"at{self.formula.index(index)}"

    def _unravel(self, flat: str, names: Sequence[str], sizes: Mapping[str, str]) -> Iterator[str]:
        for position, name in enumerate(names):
            later = [sizes[each] for each in names[position + 1 :]]
            whole = f"{flat} / ({_product(later)})" if later else flat
            yield f"let {self._counter(name)} = {whole}{f' % {sizes[name]}' if position else ''};"

    def _values(
        self, numbers: Iterable[int], extents: Extents, shared: bool = False
    ) -> Iterator[str]:
        for number in numbers:
            if loop := self.formula.loops.get(number):
                yield from self._reduction(number, loop, extents, shared)
            else:
                yield f"let v{number} = {self._expression(self.formula.nodes[number], extents)};"

    def _expression(self, node: Node, extents: Extents) -> str:
        match node.op:
            case "const":
                return constant(node.value, node.kind)
            case "param":
                return f"{TYPES[node.kind]}(p.{field_name(node.value)})"
            case "index":
                return f"i32({self._counter(node.value)})"
            case "read":
                return self._read(node, extents)
        args, kind = [f"v{arg}" for arg in node.args], self.formula.nodes[node.args[-1]].kind
        return cast(args[0], kind, node.kind) if node.op == "cast" else apply(node.op, kind, args)

    def _read(self, node: Node, extents: Extents) -> str:
        """A position outside the tensor reads as 0, and so does an absent input."""
        if node.value not in self.reference.dtypes:
            return constant(0, node.kind)
        rank = len(node.args) // 2
        steps = [("batch", "")] if self.reference.inputs[node.value].batched else []
        guards = []
        for position, size in zip(node.args[:rank], node.args[rank:], strict=True):
            steps.append((f"u32(v{position})", f"u32(v{size})"))
            index = self.formula.nodes[position]
            if index.op != "index" or extents[index.value] != size:
                guards.append(f"(u32(v{position}) < u32(v{size}))")
        tensor, kind, inside = f"t{self.slots[node.value]}", TYPES[node.kind], " & ".join(guards)
        if not guards:
            return f"{kind}({tensor}[{_offset(steps)}])"
        return (
            f"select({kind}(), {kind}({tensor}[select(0u, {_offset(steps)}, {inside})]), {inside})"
        )

    def _reduction(self, number: int, loop: Loop, extents: Extents, shared: bool) -> Iterator[str]:
        """The lanes of a row share the terms of a `shared` reduction."""
        kind, how = self.formula.nodes[number].kind, _COMBINE[loop.how]
        total, counter = f"v{number}", self._counter(loop.over)
        first, step = ("lane", "lanes") if shared else ("0u", "1u")
        end, block = f"u32(max(v{loop.extent}, 0))", f"{BLOCK}u * {step}"
        yield f"var {total} = {identity(loop.how, kind)};"
        yield f"for (var start = {first}; start < {end}; start += {block}) {{"
        yield f"var part = {identity(loop.how, kind)};"
        yield f"let stop = min(start + {block}, {end});"
        yield f"for (var {counter} = start; {counter} < stop; {counter} += {step}) {{"
        yield from self._values(loop.body, {**extents, loop.over: loop.extent})
        yield from [f"part = {apply(how, kind, ['part', f'v{loop.term}'])};", "}"]
        yield from [f"{total} = {apply(how, kind, [total, 'part'])};", "}"]
        if shared:
            pair = [f"bitcast<{TYPES[kind]}>(partials[{at}])" for at in ("thread", "thread + gap")]
            yield from _combine_lanes(total, TYPES[kind], apply(how, kind, pair))


class _CombineWriter(_Writer):
    """A reducer's `combine`, whose inputs are the arguments of a function."""

    def body(self) -> list[str]:
        value = self.reference.outputs["out"].value
        return [*self._values(self.formula.schedule(value), {}), f"return v{value};"]

    def _read(self, node: Node, extents: Extents) -> str:
        return str(node.value)


def _choose_row(plan: Plan) -> list[str]:
    if not plan.reduces:
        return [f"let row = workgroup * {WORKGROUP}u + thread;", "if (row >= rows) { return; }"]
    # A spare invocation must still reach the barriers, so it starts past the end of every loop.
    return [
        "let together = workgroups >= rows;",
        f"let wanted = select(workgroup * {WORKGROUP}u + thread, workgroup, together);",
        "let row = min(wanted, rows - 1u);",
        f"let lanes = select(1u, {WORKGROUP}u, together);",
        "let lane = select(0x7fffffffu, select(0u, thread, together), wanted < rows);",
    ]


def _combine_lanes(total: str, kind: str, combined: str) -> list[str]:
    return [
        "if (together) {",
        f"partials[thread] = bitcast<u32>({total});",
        "workgroupBarrier();",
        f"for (var gap = {WORKGROUP // 2}u; gap > 0u; gap /= 2u) {{",
        f"if (thread < gap) {{ partials[thread] = bitcast<u32>({combined}); }}",
        "workgroupBarrier();",
        "}",
        f"{total} = bitcast<{kind}>(partials[0]);",
        "workgroupBarrier();",
        "}",
    ]


def _product(sizes: Iterable[str]) -> str:
    return " * ".join(sizes) or "1u"


def _offset(steps: Sequence[tuple[str, str]]) -> str:
    """The row-major offset for each dimension's (position, size)."""
    offset = steps[0][0] if steps else "0u"
    for position, size in steps[1:]:
        offset = f"({offset}) * {size} + {position}"
    return offset
