"""Joins a kernel's recipe to its WGSL's declarations. The check and the launch both use this."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scellis.entities.kernels.default_abi import default_slots, params_struct
from scellis.entities.kernels.values import Misfit, Scalar, Values, override_type
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.kernel_fields import Access, Dispatch, Pass, Recipe, Slot
from scellis.entities.schema.records import Op
from scellis.entities.schema.struct import FieldPath
from scellis.entities.wgsl.constants import Constants, Unreadable, workgroup_size
from scellis.entities.wgsl.module import Declaration, module_of
from scellis.entities.wgsl.types import Type, Types

Address = tuple[int, int]  # group and binding

_UNIFORM_BYTES = 65536  # WebGPU's default limit
_DECLARED_AS = {"uniform": "<uniform>", "read": "<storage, read>"}


class Wire(NamedTuple):
    """One variable of the WGSL, and what it holds."""

    address: Address
    access: Access
    variable: Declaration
    type: Type
    buffer: str | None = None
    scalars: tuple[tuple[int, Scalar], ...] = ()  # of a uniform, by offset


class Stage(NamedTuple):
    entry: Declaration
    wires: list[Wire]
    overrides: dict[str, Scalar]  # by name
    dispatch: Dispatch | None


class Wiring:
    """`stages` can be launched only if there are no `misfits`."""

    def __init__(self, op: Op, source: str, recipe: Recipe) -> None:
        self._op, self._recipe, self._values = op, recipe, Values(op)
        self.module = module_of(source)
        params = "" if "Params" in self.module.declarations else params_struct(op)
        self.source = source + params
        self._types = Types(module_of(params).declarations | self.module.declarations)
        self.misfits: list[Misfit] = []
        self._addresses = dict(self._declared_addresses())
        stages = (
            self._stage(each, ("passes", index))
            for index, each in enumerate(recipe.passes or [Pass(entry="main")])
        )
        self.stages = [stage for stage in stages if stage]

    def workgroup_size(self, stage: Stage, overrides: Mapping[str, float]) -> tuple[int, int, int]:
        return workgroup_size(stage.entry, Constants(self.module.declarations, overrides))

    def key_of(self, override: str) -> str:
        return self._types.constants.key_of(self.module.declarations[override])

    def line_of(self, declaration: Declaration) -> int:
        return self.module.line_at(declaration.offset)

    def _refuse(self, at: FieldPath | Declaration, message: str, hint: str | None = None) -> None:
        place = self.line_of(at) if isinstance(at, Declaration) else at
        self.misfits.append(Misfit(place, message, hint))

    def _declared_addresses(self) -> Iterator[tuple[str, Address]]:
        for each in self.module.of_kind("var"):
            if each.template and each.template[0][0] in ("private", "workgroup"):
                continue
            found = [part for key in ("group", "binding") for part in each.attributes.get(key, ())]
            try:
                if len(found) != 2:
                    raise Unreadable("it needs @group and @binding")
                group, binding = map(self._types.constants.integer, found)
                yield each.name, (group, binding)
            except Unreadable as error:
                self._refuse(each, f"`{each.name[:60]}`: {error}")

    def _stage(self, given: Pass, path: FieldPath) -> Stage | None:
        entry = self.module.declarations.get(given.entry)
        if entry is None or entry.kind != "fn" or "compute" not in entry.attributes:
            entries = [e.name for e in self.module.of_kind("fn") if "compute" in e.attributes]
            hint = f"it has {', '.join(entries):.200}; " if entries else ""
            hint += "an entry point other than `main` is named under `passes`"
            at = (*path, "entry") if self._recipe.passes else 1
            message = f"the kernel has no `@compute fn {given.entry[:60]}`"
            self.misfits.append(Misfit(at, message, hint))
            return None
        needed = self._needed(entry)
        overrides = self._overrides(given, path, needed)
        wires = self._wires(entry, self._slots(given, path), needed)
        stage = Stage(entry, wires, overrides, given.dispatch or self._recipe.dispatch)
        self._check_size(stage, needed)
        return stage

    def _needed(self, entry: Declaration) -> dict[str, Declaration]:
        """The declarations that an entry point surely uses: no local has their name."""
        declarations = self.module.declarations
        return {
            name: declarations[name]
            for user in self.module.reached_from(entry.name)
            for name, _ in user.mentions
            if name in declarations and name != user.name and name not in user.locals
        }

    def _check_size(self, stage: Stage, needed: Mapping[str, Declaration]) -> None:
        """A size that may depend on an override is left to the launch, if the call decides that."""
        values = {n: e.value for n, e in stage.overrides.items() if not isinstance(e.value, str)}
        undecided = (
            each.kind == "override" and (name in stage.overrides or not each.value)
            for name, each in needed.items()
            if name not in values
        )
        if "workgroup_size" in stage.entry.attributes and any(undecided):
            return
        try:
            self.workgroup_size(stage, values)
        except (Unreadable, ValueError, OverflowError) as error:
            self._refuse(stage.entry, f"`{stage.entry.name}` has no workgroup size: {error}")

    def _overrides(
        self, given: Pass, path: FieldPath, needed: Mapping[str, Declaration]
    ) -> dict[str, Scalar]:
        declared = {each.name: each for each in self.module.of_kind("override")}
        found = {}
        for name, value in (self._recipe.overrides | given.overrides).items():
            at = (*(path if name in given.overrides else ()), "overrides", name)
            if name not in declared:
                hint = nearest(name, list(declared)[:100])
                self._refuse(at, "the WGSL declares no such `override`", hint)
                continue
            found[name] = Scalar(override_type(declared[name], self.module.declarations), value)
            self.misfits += self._values.scalar_misfits(found[name], at)
            try:
                self.key_of(name)
            except Unreadable as error:
                self._refuse(declared[name], f"`{name[:60]}`: {error}")
        for name, each in declared.items():
            if name in needed and name not in found and not each.value:
                hint = "give it one under `overrides`"
                self._refuse(each, f"the override `{name[:60]}` has no value", hint)
        return found

    def _slots(self, given: Pass, path: FieldPath) -> dict[Address, tuple[Slot, FieldPath | None]]:
        """Each with the place where the record has it."""
        slots: dict[Address, tuple[Slot, FieldPath | None]] = {}
        if not (written := given.bindings or self._recipe.bindings):
            return {(0, e.binding): (e, None) for e in default_slots(self._op, self._recipe)}
        declared = set(self._addresses.values())
        for index, slot in enumerate(written):
            at = (*(path if given.bindings else ()), "bindings", index)
            if (address := (slot.group, slot.binding)) in slots:
                self._refuse(at, f"{_spelled(address)} is bound twice")
            elif address not in declared:
                self._refuse(at, f"the WGSL declares nothing at {_spelled(address)}")
            slots.setdefault(address, (slot, at))
        return slots

    def _wires(
        self,
        entry: Declaration,
        slots: Mapping[Address, tuple[Slot, FieldPath | None]],
        needed: Mapping[str, Declaration],
    ) -> list[Wire]:
        # Entry points may share an address, so the variable that this one most surely uses counts.
        unused = () if self._recipe.passes else self.module.declarations.values()
        ranked = (*unused, *self.module.reached_from(entry.name), *needed.values())
        variables = {self._addresses[e.name]: e for e in ranked if e.name in self._addresses}
        wires: list[Wire] = []
        for address, variable in sorted(variables.items()):
            if address in slots:
                wires += self._wire(variable, *slots[address])
            elif variable.name in needed:
                message = f"nothing is bound to `{variable.name[:60]}`, at {_spelled(address)}"
                self._refuse(variable, message, _listing(each for each, _ in slots.values()))
        return wires

    def _wire(self, variable: Declaration, slot: Slot, path: FieldPath | None) -> Iterator[Wire]:
        address, access = (slot.group, slot.binding), _access(variable)
        is_input = any(port.name == slot.buffer for port in self._op.inputs)
        wanted = "uniform" if slot.buffer is None else "read" if is_input else "storage"
        if access is None or (access != wanted and (wanted != "storage" or access == "uniform")):
            holds = f"{slot.buffer!r:.70}" if slot.buffer else "a uniform"
            kind = _DECLARED_AS.get(wanted, "<storage, read_write>")
            message = f"{_spelled(address)} holds {holds}, so `{variable.name[:60]}` must be {kind}"
            in_place = "bind an output or scratch buffer here, and let it `start` as the input"
            self._refuse(variable, message, in_place if is_input and access != "uniform" else None)
            return
        try:
            kind_of = self._types.of(variable.type)
        except Unreadable as error:
            self._refuse(variable, f"`{variable.name[:60]}`: {error}")
            return
        if slot.buffer is not None:
            yield Wire(address, access, variable, kind_of, slot.buffer)
        elif kind_of.size > _UNIFORM_BYTES:
            self._refuse(variable, f"a uniform has at most {_UNIFORM_BYTES:,} bytes")
        elif slot.uniform is not None:
            at = (*path, "uniform") if path else self.line_of(variable)
            found = list(self._values.uniform(kind_of, slot.uniform, at))
            self.misfits += [each for each in found if isinstance(each, Misfit)]
            scalars = tuple(each for each in found if not isinstance(each, Misfit))
            yield Wire(address, access, variable, kind_of, None, scalars)


def _access(variable: Declaration) -> Access | None:
    kinds: dict[str, Access] = {
        "uniform": "uniform",
        "storage": "read",
        "storage read": "read",
        "storage read_write": "read_write",
    }
    return kinds.get(" ".join(part[0] for part in variable.template))


def _spelled(address: Address) -> str:
    return f"@group({address[0]}) @binding({address[1]})"


def _listing(slots: Iterable[Slot]) -> str:
    bound = (f"{each.group}.{each.binding} {each.buffer or 'a uniform'}" for each in slots)
    return f"change the WGSL, or `bindings`; bound are: {', '.join(bound):.400}"
