"""The authoring check of a kernel against one op: its recipe, then its WGSL's declarations."""

from collections.abc import Iterator
from typing import get_args

from scellis.entities.calls.size_faults import launch_size_faults
from scellis.entities.checks.signatures import dispatch_faults
from scellis.entities.kernels.default_abi import STORED_AS
from scellis.entities.kernels.values import Misfit
from scellis.entities.kernels.wiring import Stage, Wire, Wiring
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.kernel_fields import Feature, Pass, Recipe, When
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import DType, Port, dtype_source
from scellis.entities.schema.struct import Fault, FieldPath

_EXTENSIONS = dict(zip(("f16", "subgroups"), get_args(Feature), strict=True))
_SUBGROUP_NAMES = ("subgroup", "quadBroadcast", "quadSwap", "num_subgroups")


def kernel_misfits(op: Op, source: str | None, recipe: Recipe) -> Iterator[Misfit]:
    """Without the `source`, only the recipe is checked."""
    yield from map(Misfit._make, _recipe_faults(op, recipe))
    if source is None:
        return
    wiring = Wiring(op, source, recipe)
    yield from wiring.misfits
    if not wiring.misfits:  # Else an output may only seem to be unwritten.
        yield from _unwritten(op, recipe, wiring)
    yield from _feature_misfits(op, recipe.when or When(), wiring)
    for stage in wiring.stages:
        yield from _alias_misfits(wiring, stage)
        yield from _member_misfits(wiring, stage)
    holds = {each.name: [{each.dtype}] for each in recipe.scratch} | _port_dtypes(op, recipe.when)
    for wire in (wire for stage in wiring.stages for wire in stage.wires if wire.buffer in holds):
        yield from _type_misfits(wiring, wire, holds[wire.buffer or ""])


def _recipe_faults(op: Op, recipe: Recipe) -> Iterator[Fault]:
    when = recipe.when or When()
    dtypes = {dtype for port in (*op.inputs, *op.outputs) for dtype in port.dtypes}
    if when.dtype and when.dtype not in dtypes:
        message = f"{when.dtype} is not a dtype of the op"
        yield Fault(("when", "dtype"), message, f"choose from {', '.join(sorted(dtypes))}")
    for index, condition in enumerate(when.where):
        yield from launch_size_faults(condition, op, ("when", "where", index))
    names = [port.name for port in (*op.inputs, *op.outputs)]
    for index, each in enumerate(recipe.scratch):
        if each.name in names or not each.name.isidentifier():
            yield Fault(("scratch", index, "name"), "a scratch buffer needs a name of its own")
        names.append(each.name)
        yield from launch_size_faults(each.size, op, ("scratch", index, "size"))
    yield from _start_faults(op, recipe)
    parts: list[tuple[FieldPath, Recipe | Pass]] = [((), recipe)]
    parts += [(("passes", index), each) for index, each in enumerate(recipe.passes)]
    for path, part in parts:
        for fault in dispatch_faults(part.dispatch or (), op):
            yield fault._replace(path=(*path, "dispatch", *fault.path))
        for index, slot in enumerate(part.bindings):
            if (slot.buffer is None) == (slot.uniform is None):
                yield Fault((*path, "bindings", index), "a binding has `buffer` or `uniform`")
            elif slot.buffer is not None and slot.buffer not in names:
                message = f"{slot.buffer!r:.70} is no input, output or scratch buffer"
                at = (*path, "bindings", index, "buffer")
                yield Fault(at, message, nearest(slot.buffer, names))


def _start_faults(op: Op, recipe: Recipe) -> Iterator[Fault]:
    inputs = {port.name: port for port in op.inputs if not port.optional}
    outputs = {port.name: port for port in op.outputs}
    scratch = {each.name: each.dtype for each in recipe.scratch}
    for name, start in recipe.start.items():
        at = ("start", name)
        if name not in outputs and name not in scratch:
            yield Fault(at, "there is no such output or scratch buffer", nearest(name, outputs))
        elif start == 0:
            continue
        elif not isinstance(start, str) or start not in inputs:
            yield Fault(at, "must be 0, or the name of a required input")
        elif name in scratch:
            if any(each != {scratch[name]} for each in _port_dtypes(op, recipe.when)[start]):
                yield Fault(at, f"{start!r} is not always {scratch[name]}, as {name!r} is")
        elif _form(inputs[start]) != _form(outputs[name]):
            yield Fault(at, f"{start!r} and {name!r} must have the same `dtype` and `shape`")


def _form(port: Port) -> object:
    return port.dtypes, port.batched, port.sizes


def _unwritten(op: Op, recipe: Recipe, wiring: Wiring) -> Iterator[Misfit]:
    """Only where the record lists bindings; the default ABI binds every output."""
    wires = (wire for stage in wiring.stages for wire in stage.wires)
    written = {wire.buffer for wire in wires if wire.access == "read_write"}
    if recipe.bindings or (recipe.passes and all(each.bindings for each in recipe.passes)):
        for port in op.outputs:
            if port.name not in written:
                message = f"no pass can write the output {port.name!r}"
                at = ("bindings" if recipe.bindings else "passes",)
                yield Misfit(at, message, "bind it to a <storage, read_write> variable")


def _feature_misfits(op: Op, when: When, wiring: Wiring) -> Iterator[Misfit]:
    module = wiring.module
    used = dict(module.enabled)
    for function in module.of_kind("fn"):  # wgpu needs no directive for these.
        for (name, _), offset in function.mentions.items():
            own = name in module.declarations or name in function.locals
            if name.startswith(_SUBGROUP_NAMES) and not own:
                used.setdefault("subgroups", offset)
    if any(all(each == {"f16"} for each in sets) for sets in _port_dtypes(op, when).values()):
        used.pop("f16", None)  # A device without the feature has no f16 tensors either.
    for extension, feature in _EXTENSIONS.items():
        if extension in used and feature not in when.features:
            message = f"the kernel needs the device feature {feature}"
            hint = f"add `features: [{feature}]` to its `when`"
            yield Misfit(module.line_at(used[extension]), message, hint)


def _alias_misfits(wiring: Wiring, stage: Stage) -> Iterator[Misfit]:
    first: dict[str, Wire] = {}
    for wire in stage.wires:
        other = first.setdefault(wire.buffer, wire) if wire.buffer else wire
        if other is not wire and "read_write" in (wire.access, other.access):
            message = f"`{stage.entry.name}` sees {wire.buffer!r:.70} twice, and may write to it"
            yield Misfit(wiring.line_of(wire.variable), message, "bind it once in each pass")


def _member_misfits(wiring: Wiring, stage: Stage) -> Iterator[Misfit]:
    """The engine declares `Params`, so its author can't see which fields it has."""
    fields = {
        wire.variable.name: dict.fromkeys(name for name, _, _ in wire.type.members)
        for wire in stage.wires
        if wire.access == "uniform" and wire.type.members
    }
    for user in wiring.module.reached_from(stage.entry.name):
        for (name, member), offset in user.mentions.items():
            if member and name in fields and name not in user.locals and member not in fields[name]:
                message = f"the uniform `{name[:60]}` has no field `{member[:60]}`"
                hint = f"its fields are {', '.join(list(fields[name])[:40])}"
                yield Misfit(wiring.module.line_at(offset), message, hint)


def _port_dtypes(op: Op, when: When | None) -> dict[str, list[set[DType]]]:
    """For each dtype that the kernel serves, the dtypes that each port may then have."""
    ports = (*op.inputs, *op.outputs)
    leader = next((port for port in ports if len(port.dtypes) > 1), ports[0])
    leading = leader.dtypes
    served = {when.dtype} if when and when.dtype in leading else leading
    found = {}
    for port in ports:
        inherits = port in op.outputs and not port.dtype_from
        source = (inherits and dtype_source(port, op.inputs)) or port
        follows = source is leader or (source.dtypes == leading and not source.dtype_from)
        found[port.name] = [{dtype} if follows else set(source.dtypes) for dtype in sorted(served)]
    return found


def _type_misfits(wiring: Wiring, wire: Wire, holds: list[set[DType]]) -> Iterator[Misfit]:
    line, name = wiring.line_of(wire.variable), wire.variable.name[:60]
    for dtypes in holds:
        if not any(_can_hold(wire, dtype) for dtype in dtypes):
            found, dtype = " and ".join(sorted(wire.type.scalars)), min(dtypes)
            message = f"`{name}` holds {found}, but {wire.buffer!r:.70} is {dtype}"
            hint = "say which dtype the kernel is for: `when: { dtype: f32 }`"
            yield Misfit(line, message, hint if holds[1:] else f"use {STORED_AS[dtype]}")
            return
    if not wire.type.dense:
        message = f"the type of `{name}` has padding, but {wire.buffer!r:.70} is contiguous"
        yield Misfit(line, message, "use scalars, vec2 or vec4: a vec3 takes the room of a vec4")


def _can_hold(wire: Wire, dtype: DType) -> bool:
    """Floats may go as their bits in atomics, and f16 in pairs for `unpack2x16float`."""
    scalars = wire.type.scalars
    as_bits = dtype == "f32" and wire.type.atomic and scalars <= {"u32", "i32"}
    return scalars == {STORED_AS[dtype]} or as_bits or (dtype == "f16" and scalars == {"u32"})
