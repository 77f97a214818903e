"""An authored kernel's passes, with their uniforms and sizes worked out for a piece of a call."""

from collections.abc import Mapping
from typing import NamedTuple

from scellis.entities.calls.binding import Binding, launch_names
from scellis.entities.errors import Place, ScellisError, refuse_if_any
from scellis.entities.grammar.real_values import evaluate_real
from scellis.entities.grammar.sizes import evaluate_size
from scellis.entities.kernels.default_abi import params_fields
from scellis.entities.kernels.recipes import unmet_condition
from scellis.entities.kernels.values import INTEGER_RANGES, Scalar
from scellis.entities.kernels.wiring import Stage, Wire, Wiring
from scellis.entities.schema.records import Op
from scellis.entities.wgsl.constants import Unreadable
from scellis.runtime.abi import Shader, scalar_bytes
from scellis.runtime.gpu import Program, padded

Groups = tuple[int, int, int]


class Run(NamedTuple):
    """One dispatch."""

    program: Program
    bound: list[str | bytes]  # a buffer's name or a uniform's bytes, for each slot
    groups: Groups


class Work(NamedTuple):
    """What one piece takes."""

    runs: list[Run]
    scratch: dict[str, int]  # the bytes of each


class Passes:
    def __init__(self, op: Op, shader: Shader, binding: Binding, file: str | None = None) -> None:
        self._recipe, self._binding, self._file = shader.recipe, binding, file
        # A symbol that only an absent input has is 0.
        self._params = {name: binding.params.get(name, 0) for name in params_fields(op)}
        self._wiring = Wiring(op, shader.source, self._recipe)
        refuse_if_any(
            Place(file, at if isinstance(at, int) else None).problem(
                "failed", f"the kernel doesn't fit the ABI: {message}", hint
            )
            for at, message, hint in self._wiring.misfits
        )
        self._works: dict[int, Work] = {}

    def work(self, rows: int) -> Work:
        """For so many elements of "..."."""
        if rows not in self._works:
            numbers = _Numbers(self._params, self._binding, rows)
            scratch = {
                each.name: padded(numbers.count(each.size) * (2 if each.dtype == "f16" else 4))
                for each in self._recipe.scratch
            }
            self._works[rows] = Work([self._run(e, numbers) for e in self._wiring.stages], scratch)
        return self._works[rows]

    def check_piece(self, rows: int) -> None:
        """A condition on `batch` or `outNumel` may hold for a call, but not for a piece of it."""
        if condition := unmet_condition(self._recipe.when, launch_names(self._binding, rows)):
            raise ScellisError.of("limit", f"a piece of {rows:,} rows breaks `{condition}`")

    def _run(self, stage: Stage, numbers: "_Numbers") -> Run:
        wiring, overrides = self._wiring, numbers.each(stage.overrides)
        program = Program(
            wiring.source,
            tuple((*wire.address, wire.access) for wire in stage.wires),
            stage.entry.name,
            tuple((wiring.key_of(name), value) for name, value in overrides.items()),
            self._file,
            unvetted=True,
        )
        if stage.dispatch:
            x, y, z = map(numbers.count, (*stage.dispatch, 1, 1)[:3])
        else:
            x, y, z = -(-numbers.count("outNumel") // self._size(stage, overrides)[0]), 1, 1
        return Run(program, [wire.buffer or numbers.pack(wire) for wire in stage.wires], (x, y, z))

    def _size(self, stage: Stage, overrides: Mapping[str, float]) -> Groups:
        integers = {n: v for n, v in overrides.items() if stage.overrides[n].type != "f32"}
        try:
            return self._wiring.workgroup_size(stage, integers)
        except Unreadable as error:
            message = f"`{stage.entry.name}` has no workgroup size: {error}"
            at = Place(self._file, self._wiring.line_of(stage.entry))
            raise ScellisError.of("failed", message, at=at) from None


class _Numbers:
    def __init__(self, params: Mapping[str, float], binding: Binding, rows: int) -> None:
        self._integers = launch_names(binding, rows)
        self._params = {**params, "batch": rows, "outNumel": self._integers["outNumel"]}

    def count(self, size: int | str) -> int:
        return max(evaluate_size(size, self._integers), 0)

    def each(self, scalars: Mapping[str, Scalar]) -> dict[str, float]:
        return {name: self._of(scalar) for name, scalar in scalars.items()}

    def pack(self, wire: Wire) -> bytes:
        data = bytearray(wire.type.size + -wire.type.size % 16)
        for offset, scalar in wire.scalars:
            packed = scalar_bytes(scalar.type, self._of(scalar))
            data[offset : offset + len(packed)] = packed
        return bytes(data)

    def _of(self, scalar: Scalar) -> float:
        kind, value = scalar
        if not isinstance(value, str):
            return value
        if kind not in INTEGER_RANGES:
            known = self._params.get(value)
            return evaluate_real(value, self._params) if known is None else known
        if (found := self._params.get(value)) is None:
            found = evaluate_size(value, self._integers)
        if kind != "bool" and int(found) not in INTEGER_RANGES[kind]:
            raise ScellisError.of("input", f"{value!r:.80} is {found}, which doesn't fit {kind}")
        return bool(found) if kind == "bool" else found
