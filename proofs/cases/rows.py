"""The same call with another "...", as pools, scales and extensions need it."""

from collections.abc import Mapping
from math import prod

from msgspec.structs import replace

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.views import Shape
from scellis.entities.grammar.parameters import lists_of
from scellis.entities.schema.records import Op
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.settings import unmoved_axes


def with_rows(
    calls: Calls, binding: Binding, rows: int, own: Mapping[str, Shape] | None = None
) -> Binding | None:
    """None unless a kernel is told the very same of it, but for the number of rows."""
    found = calls.near((rows,), binding.symbols, own)
    if found is None or prod(found.batch) != rows:
        return None
    if _told(calls.op, found) != _told(calls.op, binding):
        return None
    return replace(found, domains=binding.domains)


def _told(op: Op, binding: Binding) -> str:
    """As text, in which NaN equals itself."""
    axes = unmoved_axes(op)
    attrs = {name: value for name, value in binding.attrs.items() if name not in axes}
    sizes = {name: view.sizes for name, view in (binding.inputs | binding.outputs).items()}
    return repr((attrs, sizes, [binding.lists.get(name) for name in lists_of(op)]))
