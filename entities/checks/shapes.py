"""The authoring check of shapes."""

from collections import Counter
from collections.abc import Iterator

from scellis.entities.calls.size_faults import size_faults
from scellis.entities.grammar.parameters import Known, known_names, symbols_in
from scellis.entities.schema.records import Op, Runnable
from scellis.entities.schema.signature import BATCH, NAME, Dim, Port, list_name
from scellis.entities.schema.struct import Fault, FieldPath


class ShapeCheck:
    def __init__(self, record: Runnable) -> None:
        self.record = record
        self.types = {attr.name: attr.type for attr in record.attrs}
        self.known = known_names(record, optional=False)
        self.everywhere = known_names(record)
        self.merged = {  # the symbol that each `axes` attr stands for
            dim.axis: dim.name
            for port in reversed(record.inputs)
            for dim in port.dims
            if isinstance(dim, Dim) and dim.name and not port.optional
        }

    def faults(self, port: Port, path: FieldPath) -> Iterator[Fault]:
        shape = port.shape or ()
        axes = Counter(dim.axis for dim in shape if isinstance(dim, Dim) and dim.axis)
        if axes.total() > 1 and any(
            axes[axis] > 1 or self.types.get(axis) == "axes" for axis in axes
        ):
            yield Fault(path, "dimensions of one shape need different `int` attrs as their axes")
        known = {**self.known, **self._own_symbols(port, is_input=path[0] == "inputs")}
        if port.lists:
            yield from self._list_faults(port, path)
        for position, dim in enumerate(shape):
            at = (*path, position)
            if isinstance(dim, Dim):
                yield from self._dim_faults(dim, known, at)
            elif dim == BATCH:
                if position:
                    yield Fault(at, '"..." can only come first')
            elif isinstance(dim, int) and not 0 <= dim < 2**31:
                yield Fault(
                    at, f"a dimension can't be {dim}", "use a symbol for a size that varies"
                )
            elif (name := list_name(dim)) is None:
                yield from size_faults(dim, known, at)
            elif NAME.fullmatch(name):
                yield from size_faults(name, known, at, "list")
            else:
                yield Fault(at, "a name follows `*`", "name the expression in the record's `let`")

    def _list_faults(self, port: Port, path: FieldPath) -> Iterator[Fault]:
        has_axis = any(isinstance(dim, Dim) and dim.axis for dim in port.dims)
        if has_axis and self.types.get(port.divider or "") != "int":
            form = '["*A", { name: N, axis: axis }, "*B"], with an `int` attr'
            yield Fault(path, f"a shape with lists has an axis only as {form}")
        elif path[0] == "outputs" and isinstance(self.record, Op):
            return
        elif port.batched:
            yield Fault(path, 'only an op\'s output can have both "..." and a list')
        elif not port.divider:
            earlier = self.record.inputs[: int(path[1]) if path[0] == "inputs" else None]
            given = {name for each in earlier if not each.optional for name in each.lists}
            given = (given - self.record.let.keys()) | self.types.keys()
            if sum(name not in given for name in port.lists) > 1:
                hint = "all but one must be an attr, or stand in an earlier required input"
                yield Fault(path, "nothing says where one list ends and the next starts", hint)

    def _own_symbols(self, port: Port, *, is_input: bool) -> Known:
        """The symbols that this port can give a value."""
        if is_input:
            return {name: self.everywhere[name] for name in symbols_in(self.record, [port])}
        dims = (dim for dim in port.dims if isinstance(dim, Dim) and dim.max is not None)
        names = (dim.name for dim in dims if dim.name and NAME.fullmatch(dim.name))
        taken = self.types.keys() | self.known.keys()
        return {name: "int" for name in names if name not in taken}

    def _dim_faults(self, dim: Dim, known: Known, path: FieldPath) -> Iterator[Fault]:
        if dim.name is None:
            well_formed = dim.axis is not None and dim.keep is not None and dim.max is None
        else:
            well_formed = dim.keep is None
        if not well_formed:
            yield Fault(path, "a dimension is { name, max }, { name, axis } or { axis, keep }")
            return
        if dim.name is not None:
            yield from size_faults(dim.name, known, (*path, "name"))
        if dim.max is not None:
            yield from size_faults(dim.max, self.known, (*path, "max"))
        if isinstance(dim.keep, str) and self.types.get(dim.keep) != "bool":
            yield Fault((*path, "keep"), f"{dim.keep!r:.70} is not an attr of type `bool`")
        if dim.axis is not None:
            yield from self._axis_faults(dim.axis, dim.name, (*path, "axis"))

    def _axis_faults(self, axis: str, name: str | None, path: FieldPath) -> Iterator[Fault]:
        kind = self.types.get(axis)
        if kind not in {"int", "axes"}:
            yield Fault(path, f"{axis!r:.70} is not an attr of type `int` or `axes`")
        elif kind == "axes" and (axis not in self.merged or name not in {None, self.merged[axis]}):
            yield Fault(path, f"{axis!r} must stand for one symbol, which a required input has")
