"""The kernel of a pointwise op, in which one invocation takes four neighbouring elements.

They share its start and, as a rule, the divisions that find their place in a broadcast input.
Tensors are bound as scalars, so one text serves every length, offset and broadcast, and all the
cases of a proof meet the code that later runs.
"""

from collections.abc import Iterator, Mapping

from scellis.entities.default_abi import STORED_AS
from scellis.entities.formula import KINDS, Node
from scellis.entities.reference import Reference
from scellis.entities.signature import BATCH
from scellis.runtime.wgsl_dispatch import WORKGROUP, Plan
from scellis.runtime.wgsl_functions import TYPES, constant
from scellis.runtime.wgsl_values import Extents, Spot, Values

_LANES = "xyzw"


class ByFours(Plan):
    def workgroups(self, sizes: Mapping[str, int], *_: object) -> int:
        return -(-sizes[BATCH] // (len(_LANES) * WORKGROUP))


class Pointwise(Values):
    """Input 2 is `x2` in a function of one element, and `in2` for all four in `main`."""

    def functions(self) -> Iterator[str]:
        """All that follows the declarations of the tensors and the uniform."""
        for port in self.reference.op.outputs:
            value = self.reference.outputs[port.name].value
            inputs = ", ".join(f"x{slot}: {kind}" for slot, kind in self._inputs().items())
            yield f"fn value{self.slots[port.name]}({inputs}) -> {self._type(port.name)} {{"
            yield from [*self.lines(self.formula.schedule(value), {}), f"return v{value};", "}"]
        yield f"@compute @workgroup_size({WORKGROUP})"
        yield "fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) count: vec3<u32>,"
        yield "        @builtin(local_invocation_index) thread: u32) {"
        yield f"let first = ((id.y * count.x + id.x) * {WORKGROUP}u + thread) * 4u;"
        yield "if (first >= w.p.batch) { return; }"
        yield from [*self._addresses(), *self._loads(), *self._stores(), "}"]

    def _addresses(self) -> Iterator[str]:
        """Four that hang over the end repeat the last element, and store it again."""
        slots = [slot for name, slot in self.slots.items() if name in self.reference.dtypes]
        yield "var rest = w.first + min(first + vec4(0u, 1u, 2u, 3u), vec4(w.p.batch - 1u));"
        yield from (f"var at{slot} = vec4(w.origin{slot});" for slot in slots)
        yield from ["if (w.rank > 1u) {", "for (var axis = w.rank - 1u; axis > 0u; axis--) {"]
        yield from ["let along = w.axes[axis];", "var next = vec4(rest.x / along.size);"]
        yield "if (rest.w - next.x * along.size >= along.size) { next = rest / along.size; }"
        yield from (f"at{slot} += (rest - next * along.size) * along.t{slot};" for slot in slots)
        yield from ["rest = next;", "}", "}"]
        yield from (f"at{slot} += rest * w.axes[0].t{slot};" for slot in slots)

    def _loads(self) -> Iterator[str]:
        """Loads are most of the cost, so four from one place are one."""
        for slot, kind in self._inputs().items():
            first, *others = (f"{kind}(t{slot}[at{slot}.{lane}])" for lane in _LANES)
            yield f"var in{slot} = vec4({first});"
            yield f"if (any(at{slot} != at{slot}.xxxx)) {{"
            yield from [f"in{slot} = vec4(in{slot}.x, {', '.join(others)});", "}"]

    def _stores(self) -> Iterator[str]:
        for port in self.reference.op.outputs:
            slot, stored = self.slots[port.name], STORED_AS[self.reference.dtypes[port.name]]
            for lane in _LANES:
                inputs = ", ".join(f"in{each}.{lane}" for each in self._inputs())
                yield f"t{slot}[at{slot}.{lane}] = {stored}(value{slot}({inputs}));"

    def _inputs(self) -> dict[int, str]:
        given = (name for name in self.reference.inputs if name in self.reference.dtypes)
        return {self.slots[name]: self._type(name) for name in given}

    def _type(self, tensor: str) -> str:
        return TYPES[KINDS[self.reference.dtypes[tensor]]]

    def _read(self, node: Node, extents: Extents, spot: Spot) -> str:
        is_given = node.value in self.reference.dtypes
        return f"x{self.slots[node.value]}" if is_given else constant(0, node.kind)
