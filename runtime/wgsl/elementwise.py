"""The kernel of a pointwise op, in which one invocation takes four neighbouring elements.

They share its start and, as a rule, the divisions that find their place in a broadcast input.
Tensors are bound as scalars, so one text serves every length, offset and broadcast, and all the
cases of a proof meet the code that later runs.
"""

from collections.abc import Iterable, Iterator, Mapping

from scellis.entities.grammar.formula import KINDS, Node
from scellis.entities.kernels.default_abi import STORED_AS
from scellis.entities.schema.signature import BATCH
from scellis.runtime.wgsl.dispatch import WORKGROUP, Plan
from scellis.runtime.wgsl.functions import TYPES, constant
from scellis.runtime.wgsl.values import Extents, Spot, Values

_LANES = "xyzw"


class ByFours(Plan):
    def workgroups(self, sizes: Mapping[str, int], *_: object) -> int:
        return -(-sizes[BATCH] // (len(_LANES) * WORKGROUP))


class Pointwise(Values):
    """Node 7 is `v7_x` to `v7_w`, side by side, so that a CPU overlaps their waits for results."""

    def functions(self) -> Iterator[str]:
        """All that follows the declarations of the tensors and the uniform."""
        results = {name: output.value for name, output in self.reference.outputs.items()}
        yield f"@compute @workgroup_size({WORKGROUP})"
        yield "fn main(@builtin(workgroup_id) id: vec3<u32>,"
        yield "        @builtin(num_workgroups) count: vec3<u32>,"
        yield "        @builtin(local_invocation_index) thread: u32) {"
        yield f"let first = ((id.y * count.x + id.x) * {WORKGROUP}u + thread) * 4u;"
        yield from [*self._addresses(), *self._loads()]
        yield from self.lines(self.formula.schedule(*results.values()), {})
        for name, value in results.items():
            slot, stored = self.slots[name], STORED_AS[self.reference.dtypes[name]]
            for spot in self.spots([BATCH]):
                place = f"t{slot}[at{slot}.{_LANES[spot[BATCH]]}]"
                yield f"{place} = {stored}({self.name(value, spot)});"
        yield "}"

    def spots(self, indices: Iterable[str]) -> list[Spot]:
        return [{BATCH: lane} for lane in range(len(_LANES))] if BATCH in indices else [{}]

    def name(self, number: int, spot: Spot) -> str:
        varies = BATCH in self.formula.free[number]
        return f"v{number}_{_LANES[spot[BATCH]]}" if varies else f"v{number}"

    def _addresses(self) -> Iterator[str]:
        """Those past the end repeat the last element, and store it again."""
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
        dtypes = self.reference.dtypes
        for name in (name for name in self.reference.inputs if name in dtypes):
            slot, kind = self.slots[name], TYPES[KINDS[dtypes[name]]]
            first, *others = (f"{kind}(t{slot}[at{slot}.{lane}])" for lane in _LANES)
            yield f"var in{slot} = vec4({first});"
            yield f"if (any(at{slot} != at{slot}.xxxx)) {{"
            yield from [f"in{slot} = vec4(in{slot}.x, {', '.join(others)});", "}"]

    def _read(self, node: Node, extents: Extents, spot: Spot) -> str:
        if node.value not in self.reference.dtypes:
            return constant(0, node.kind)
        return f"in{self.slots[node.value]}.{_LANES[spot[BATCH]]}"
