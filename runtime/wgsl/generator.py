"""Generates a kernel from an op's reference.

The text depends on the op, the dtypes and whether the call suits tiles or shared rows; sizes,
strides and attrs come in a uniform. Of the author's text only the checked names of `Params` fields
reach it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.references import reference_for
from scellis.entities.derived.fused import is_pointwise
from scellis.entities.derived.reducers import pair_reference, reducer_in
from scellis.entities.grammar.formula import Node
from scellis.entities.grammar.reference import Reference
from scellis.entities.kernels.default_abi import STORED_AS, params_struct
from scellis.entities.schema.records import REDUCER, Op, Reducer
from scellis.entities.schema.signature import BATCH, DType, Port
from scellis.runtime.abi import Shader
from scellis.runtime.wgsl.dispatch import TILE, WORKGROUP, Plan
from scellis.runtime.wgsl.elementwise import ByFours, Pointwise
from scellis.runtime.wgsl.functions import definitions_for
from scellis.runtime.wgsl.pieces import Generated, plans_for, work_struct
from scellis.runtime.wgsl.running import Running
from scellis.runtime.wgsl.tree import TREE_RECIPE, tree
from scellis.runtime.wgsl.values import Extents, Spot, Values, lanes


def generate(op: Op, text: str, binding: Binding) -> Generated | Shader:
    """A reducer's kernel keeps the default ABI."""
    if op.taxonomy == REDUCER:
        return _tree_reduction(reducer_in(text), binding.inputs["x"].dtype)
    reference = reference_for(op, text, binding)
    plans = plans_for(reference, binding)
    if is_pointwise(reference):
        plans = tuple(ByFours(*plan) for plan in plans)
    return Generated(_source(reference, plans), reference, plans)


@lru_cache(256)
def _source(reference: Reference, plans: tuple[Plan, ...]) -> str:
    op = reference.op
    ports = (*op.inputs, *op.outputs)
    tensors = [
        (slot, reference.dtypes[port.name], "read" if slot < len(op.inputs) else "read_write")
        for slot, port in enumerate(ports)
        if port.name in reference.dtypes
    ]
    lines = [*_bindings(tensors, len(ports), "w: Work"), *work_struct(op)]
    if is_pointwise(reference):
        return _text([*lines, *Pointwise(reference).functions()]) + params_struct(op)
    if any(plan.loops and plan.shared for plan in plans):
        lines.append(f"var<workgroup> partials: array<u32, {WORKGROUP}>;")
    fills = [_Fill(reference, port, plan) for port, plan in zip(op.outputs, plans, strict=True)]
    lines += dict.fromkeys(line for fill in fills for line in fill.declarations())
    lines += [
        *(line for fill in fills for line in fill.function()),
        f"@compute @workgroup_size({plans[0].group})",
        "fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) count: vec3<u32>,",
        "        @builtin(local_invocation_index) thread: u32) {",
        *(f"{fill.name}(id.y * count.x + id.x, thread);" for fill in fills),
        "}",
    ]
    return _text(lines) + params_struct(op)


def _tree_reduction(reducer: Reducer, dtype: DType) -> Shader:
    pair = pair_reference(reducer, dtype)
    commutative = "commutative" in reducer.laws
    lines = [
        *_bindings([(0, dtype, "read"), (1, dtype, "read_write")], 2, "p: Params"),
        *tree(_Combine(pair).body(), dtype, commutative=commutative),
    ]
    return Shader(_text(lines), TREE_RECIPE)


def _bindings(tensors: Sequence[tuple[int, DType, str]], last: int, uniform: str) -> Iterator[str]:
    """Each tensor has a slot, a dtype and its access."""
    if any(dtype == "f16" for _, dtype, _ in tensors):
        yield "enable f16;"
    for slot, dtype, access in tensors:
        variable = f"var<storage, {access}> t{slot}: array<{STORED_AS[dtype]}>"
        yield f"@group(0) @binding({slot}) {variable};"
    yield f"@group(0) @binding({last}) var<uniform> {uniform};"


def _text(lines: Iterable[str]) -> str:
    code = "\n".join(_indented(lines))
    return "\n\n".join([code, *definitions_for(code)]) + "\n"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    depth = 0
    for line in lines:
        depth -= line.startswith("}")
        yield "  " * depth + line
        depth += line.endswith("{")


class _Fill:
    """The function that fills one output."""

    def __init__(self, reference: Reference, port: Port, plan: Plan) -> None:
        self._port, self._plan, self._formula = port, plan, reference.formula
        self._values = Values(reference, plan.tiled, unrolled=plan.unrolled)
        self._value, self._extents = reference.outputs[port.name]
        self._sizes = {name: f"u32(v{size})" for name, size in self._extents.items()}
        # A piece of a call may have only a part of the first dimension of its one output.
        self._cut = next(iter(self._extents), None) if len(reference.op.outputs) == 1 else None
        self._sizes |= {BATCH: "w.p.batch"} | ({self._cut: "w.count"} if self._cut else {})
        self.name = f"fill{self._values.slots[port.name]}"
        self._running = {
            number: Running(self._values, number, shared=plan.shared) for number in plan.running
        }
        self._kept = None if plan.kept is None else self._formula.loops[plan.kept].term
        if plan.kept is not None:
            self._values.after_term[plan.kept] = f"{self._element({})} = v{self._kept};"

    def declarations(self) -> Iterator[str]:
        return (each.declaration() for each in self._running.values() if self._plan.shared)

    def function(self) -> Iterator[str]:
        formula, plan, values = self._formula, self._plan, self._values
        shapes = formula.schedule(*self._extents.values())
        rest = sorted(set(formula.schedule(self._value)) - set(shapes))
        per_column = [
            each for each in rest if not formula.free[each].keys().isdisjoint(plan.columns)
        ]
        yield f"fn {self.name}(workgroup: u32, thread: u32) {{"
        yield from values.lines(shapes, self._extents)
        yield f"let rows = {self._product(plan.rows)};"
        yield f"let row = workgroup{'' if plan.shared else f' * {plan.group}u + thread'};"
        yield "if (row >= rows) { return; }"
        yield from self._unravel("row", plan.rows)
        yield from values.lines(sorted(set(rest) - set(per_column)), self._extents, plan.shared)
        if plan.columns:
            yield from self._columns(per_column)
        elif plan.shared:
            yield from ["if (thread == 0u) {", *self._stores(), "}"]
        else:
            yield from self._stores()
        yield "}"

    def _columns(self, numbers: list[int]) -> Iterator[str]:
        yield f"let columns = {self._product(self._plan.columns)};"
        body = [*self._unravel("column", self._plan.columns), *self._column(numbers)]
        if self._running:
            yield from [*self._running_columns(numbers), *body, "}"]
        else:
            first, step = lanes(self._plan.shared)
            yield from self._values.counted("column", first, "columns", step, body)

    def _column(self, numbers: list[int]) -> Iterator[str]:
        """What only a kept term needs is still written, and left to the compiler to drop."""
        for number in numbers:
            if number in self._running:
                yield from self._running[number].in_column(self._extents)
            elif number == self._kept:
                yield f"let v{number} = {self._element({})};"
            else:
                yield from self._values.lines([number], self._extents)
        yield from self._stores()

    def _running_columns(self, numbers: list[int]) -> Iterator[str]:
        for number, running in self._running.items():
            needed = set(self._formula.schedule(running.loop.extent)).intersection(numbers)
            for name, column in ((f"head{number}", "0u"), (f"tail{number}", "(columns - 1u)")):
                yield from [f"var {name} = 0u;", "{", *self._unravel(column, self._plan.columns)]
                yield from self._values.lines(sorted(needed), self._extents)
                yield from [f"{name} = u32(max(v{running.loop.extent}, 0));", "}"]
            yield from running.before_columns(self._extents, f"max(head{number}, tail{number})")
        leader = self._plan.running[0]
        lane, count = lanes(self._plan.shared)
        yield f"let share = (columns + {count} - 1u) / {count};"
        yield f"let begin = {lane} * share;"
        yield "for (var turn = begin; turn < min(begin + share, columns); turn++) {"
        yield f"let column = select(turn, columns - 1u - turn, tail{leader} < head{leader});"

    def _stores(self) -> Iterator[str]:
        """A tile that hangs over the edge repeats the last position, and stores it again."""
        values, name = self._values, self._port.name
        stored = STORED_AS[values.reference.dtypes[name]]
        for spot in values.spots(self._extents):
            yield f"{self._element(spot)} = {stored}({values.name(self._value, spot)});"

    def _element(self, spot: Spot) -> str:
        values, name = self._values, self._port.name
        address = values.address(name, [values.counter(each, spot) for each in self._extents])
        return f"t{values.slots[name]}[{address}]"

    def _unravel(self, flat: str, names: Sequence[str]) -> Iterator[str]:
        for position, name in enumerate(names):
            later = names[position + 1 :]
            at = f"{flat} / ({self._product(later)})" if later else flat
            at += f" % {self._product([name])}" if position else ""
            if name == BATCH:
                yield from self._bases(at)
                continue
            low = "w.low + " if name == self._cut else ""
            for spot in self._values.spots([name]):
                last = f"{self._sizes[name]} - 1u"
                own = f"min(({at}) * {TILE}u + {spot[name]}u, {last})" if spot else at
                yield f"let {self._values.counter(name, spot)} = {low}{own};"
        if flat == "row" and BATCH not in names:
            yield from (f"let base{slot} = w.origin{slot};" for slot in self._values.slots.values())

    def _bases(self, batch: str) -> Iterator[str]:
        """Where this element of "..." starts in each tensor. The outermost axis comes first."""
        slots = self._values.slots.values()
        yield from (f"var base{slot} = w.origin{slot};" for slot in slots)
        yield f"var rest = w.first + {batch};"
        yield "for (var axis = w.rank - 1u; axis > 0u; axis--) {"
        yield from ["let along = w.axes[axis];", "let next = rest / along.size;"]
        yield from (f"base{slot} += (rest - next * along.size) * along.t{slot};" for slot in slots)
        yield from ["rest = next;", "}"]
        yield from (f"base{slot} += rest * w.axes[0].t{slot};" for slot in slots)

    def _product(self, names: Iterable[str]) -> str:
        """Of the number of positions along these indices, or of tiles."""
        sizes = (
            f"(({self._sizes[name]} + {TILE - 1}u) / {TILE}u)"
            if name in self._plan.tiled
            else self._sizes[name]
            for name in names
        )
        return " * ".join(sizes) or "1u"


class _Combine(Values):
    """A reducer's `combine`, whose inputs are the arguments of a function."""

    def body(self) -> list[str]:
        value = self.reference.outputs["out"].value
        return [*self.lines(self.formula.schedule(value), {}), f"return v{value};"]

    def _read(self, node: Node, extents: Extents, spot: Spot) -> str:
        return str(node.value)
