"""Keeps a kernel's cases to the calls that its `when` admits, and finds its tile sizes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import prod

from msgspec import UNSET
from msgspec.structs import replace

from scellis.entities.calls.binding import Binding, launch_names
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.sizes import names_in
from scellis.entities.kernels.recipes import unmet_condition
from scellis.entities.kernels.values import INTEGER_RANGES
from scellis.entities.kernels.wiring import Wiring
from scellis.entities.schema.kernel_fields import Recipe, When
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import BATCH
from scellis.entities.wgsl.constants import Unreadable
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.cost import elements_of
from scellis.proofs.cases.generating import ELEMENTS, Case
from scellis.proofs.cases.sizing import Sizing, numbers_in


def narrowed(op: Op, when: When | None) -> Op:
    """The op with the kernel's conditions as its own, and with defaults that meet them."""
    if not (when and when.where):
        return op
    op = replace(op, where=(*op.where, *when.where))
    defaults = {
        attr.name: int(attr.default)
        for attr in op.attrs
        if attr.type in ("int", "bool") and attr.default is not UNSET
    }
    moved = Sizing(op).nearest_allowed(defaults, defaults) or defaults
    attrs = (
        replace(attr, default=type(attr.default)(moved[attr.name])) if attr.name in moved else attr
        for attr in op.attrs
    )
    return replace(op, attrs=tuple(attrs))


def admitted(op: Op, when: When | None, cases: Iterable[Case]) -> list[Case]:
    """A case that `when` doesn't admit moves to a call nearby, so that its values are still met."""
    if not (when and when.where):
        return list(cases)
    narrow, found = narrowed(op, when), []
    for case in cases:
        if _admits(when, case.binding):
            found.append(case)
        elif case.given is None:
            nearby = (each for each in _nearby(narrow, when, case) if _admits(when, each))
            found += [case._replace(binding=each) for each in [next(nearby, None)] if each]
    return found


def tiles_of(op: Op, source: str | None, recipe: Recipe) -> list[int]:
    """The sizes at which a kernel may change its course."""
    if source is None:
        return []
    wiring, tiles = Wiring(op, source, recipe), []
    sizes = [*(recipe.when.where if recipe.when else ()), *(each.size for each in recipe.scratch)]
    for stage in wiring.stages:
        given = {n: e.value for n, e in stage.overrides.items() if e.type in INTEGER_RANGES}
        fixed = {name: int(value) for name, value in given.items() if not isinstance(value, str)}
        sizes += [*(stage.dispatch or ()), *(fixed.get(n, str(v)) for n, v in given.items())]
        with suppress(Unreadable):  # It depends on the call; the expression's numbers then count.
            size = wiring.workgroup_size(stage, fixed)
            tiles += [*size, prod(size)]
    for each in sizes:
        with suppress(ScellisError):  # The launch reports a wrong expression.
            tiles += numbers_in(each)
    return tiles


def _admits(when: When, binding: Binding) -> bool:
    return unmet_condition(when, launch_names(binding)) is None


def _nearby(op: Op, when: When, case: Case) -> Iterator[Binding]:
    """Calls that differ in one size: `narrowed` can't meet a condition on `batch` or `outNumel`."""
    calls, binding = Calls(op, case.setting), case.binding
    if not any(name in ("batch", "outNumel") for rule in when.where for name in names_in(rule)):
        return
    marks = {mark for rule in when.where for mark in numbers_in(rule) if mark}
    sizes = {name: binding.symbols[name] for name in calls.symbols if name in binding.symbols}
    moves = [
        (abs(new - size) / size, name, new)
        for name, size in (({BATCH: prod(binding.batch)} if calls.batched else {}) | sizes).items()
        for mark in marks
        for new in (mark * (size // mark), mark * (size // mark + 1), mark - 1, mark, mark + 1)
        if new > 0
    ]
    for _, name, new in sorted(set(moves)):
        batch, symbols = ((new,), sizes) if name == BATCH else (binding.batch, sizes | {name: new})
        near = calls.near(batch, symbols)
        if near and elements_of(near) <= 4 * max(ELEMENTS, elements_of(binding)):
            yield near
