"""The cases that a kernel must pass, made from the record alone."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle
from math import inf, prod
from typing import NamedTuple

from scellis.entities.calls.binding import Binding, bind
from scellis.entities.calls.views import Shape
from scellis.entities.grammar.sizes import names_in
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import BATCH, DType
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.cost import Cost, elements_of
from scellis.proofs.cases.filling import Fill
from scellis.proofs.cases.planting import Plant
from scellis.proofs.cases.rows import with_rows
from scellis.proofs.cases.settings import Setting, other_settings, setting_of, usual_setting
from scellis.proofs.cases.values import Regime
from scellis.proofs.tolerance import Array
from scellis.runtime.walks import element_bytes
from scellis.runtime.wgsl.dispatch import LONG_ROW

# The base envelope. Past it, a call is proven when it first comes.
DIMENSION = 4099
ELEMENTS = 1025**2
WORK = DIMENSION**2
TERMS = 2 * DIMENSION  # in one reduction

VALUE_REGIMES: tuple[Regime, ...] = (
    *("normal", "wide", "tiny", "huge"),
    *("zeros", "ties", "negative", "positive"),
)
_FAR_REGIMES: tuple[Regime, ...] = ("wide", "huge")
_SWEPT_REGIMES: tuple[Regime, ...] = ("normal", "wide")
_COPY_REGIMES: tuple[Regime, ...] = ("normal", "huge", "zeros")
_SMALL = (3, 5, 7, 2)
_MEDIUM = (37, 19, 67, 11)
_USUAL_TILES = (16, 32, 64, 256)
_MEDIUM_WORK = 2**18
_EDGE_WORK = 2**20
_CORNER_WORK = 2**16
_FEW_DIMENSIONS = 4  # With more, the work of the base envelope spreads too thin to hold real calls.
SLOW_REACH = 4

Costs = Callable[[Binding], Cost]


class Case(NamedTuple):
    binding: Binding
    regime: Regime
    setting: Setting
    given: dict[str, Array] | None = None  # the inputs of an author's sample
    plant: Plant | None = None
    admits: Binding | None = None  # the call that it stands for, if not only for itself
    widens: bool = True  # whether its values are searching enough to admit its size
    fill: Fill | None = None

    @property
    def is_guarded(self) -> bool:
        """Whether a kernel that gets it wrong is only kept from such values, and doesn't fail."""
        return bool(self.plant or (self.fill and self.fill.is_guarded))

    @property
    def label(self) -> str:
        """Such as `257-wide`, or `3x5,5x7-alpha=0.5-ties`."""
        if self.given is not None:
            return f"sample-{self.setting.label}"
        views = self.binding.inputs or self.binding.outputs
        shapes = dict.fromkeys(
            "x".join(map(str, view.shape)) or "scalar" for view in views.values()
        )
        values = self.fill.label if self.fill else self.plant or self.regime
        return "-".join(filter(None, (",".join(shapes), self.setting.label, values)))


def base_cases(
    op: Op, dtype: DType, tiles: Iterable[int], costs: Costs, *, generated: bool
) -> list[Case]:
    """Small ones first, so that the first to fail is easy to read. `tiles` are the kernel's.

    A `generated` kernel is spared the cases that only repeat others for code of its known form.
    """
    usual = usual_setting(op, dtype)
    shapes = _Shapes(Calls(op, usual), costs)
    cases = shapes.with_every_regime()
    edges = shapes.at_edges({*tiles, *_USUAL_TILES}, _CORNER_WORK if generated else _EDGE_WORK)
    cases += _with_extremes(edges, usual, costs)
    cases += [
        Case(binding, "normal", usual) for binding in shapes.broadcast() + shapes.short_rows()
    ]
    cases += [Case(binding, regime, usual) for binding in shapes.lone() for regime in _FAR_REGIMES]
    # A row that takes in its neighbour's element shows it only where that one is far larger.
    cases += [Case(binding, "wide", usual) for binding in shapes.short_rows()]
    for setting in other_settings(op, usual):
        # The default ABI doesn't tell a kernel that an input is absent, so only a call proves that.
        if generated or setting.dtypes == usual.dtypes:
            cases += _Shapes(Calls(op, setting), costs).with_every_regime(once=True)
            cases += _Shapes(Calls(op, setting), costs).long_rows() if generated else []
    cases += shapes.long_rows() if generated else []
    is_sparse = generated and len(shapes.dimensions) > _FEW_DIMENSIONS
    cases += _with_extremes(shapes.largest(_EDGE_WORK if is_sparse else WORK), usual, costs)
    if generated:
        cases = [case for case in cases if not _repeats_another(op, case, usual, costs)]
    return _distinct(cases, dtype)


def _repeats_another(op: Op, case: Case, usual: Setting, costs: Costs) -> bool:
    """Neither a copy nor a sum cares which end is the greater, and a copy hardly for values."""
    cost = costs(case.binding)
    is_copy = op.category == "layout" and cost.copies
    if case.regime == "falling":
        return is_copy or (cost.only_sums and cost.work > _CORNER_WORK)
    return is_copy and case.setting != usual and case.regime not in _COPY_REGIMES


def slow_cases(op: Op, dtype: DType, costs: Costs) -> list[Case]:
    """Every regime at the edge of the base envelope, and extremes at four times its size."""
    usual = usual_setting(op, dtype)
    calls = Calls(op, usual)
    largest = _Shapes(calls, costs).largest()
    cases = [Case(binding, regime, usual) for binding in largest for regime in VALUE_REGIMES]
    cases += _with_extremes(_Shapes(calls, costs, SLOW_REACH).largest(), usual, costs)
    return _distinct(cases, dtype)


def _distinct(cases: Iterable[Case], dtype: DType) -> list[Case]:
    return list({case.label: case for case in cases if case.binding.dtype == dtype}.values())


def extension_cases(
    op: Op, binding: Binding, costs: Costs, *, new_variant: bool, most_bytes: float = inf
) -> list[Case]:
    """The cases that admit one call from outside the envelope. A binding has `most_bytes`."""
    setting = setting_of(op, binding)
    calls = Calls(op, setting)
    small = _Shapes(calls, costs).with_every_regime() if new_variant else []
    own = _flattened(calls, binding, _rows_to_prove(binding, most_bytes))
    cases = _with_extremes([own], setting, costs)
    if costs(own).only_sums and costs(own).work > WORK:
        cases = [case for case in cases if case.regime != "falling"]
    if costs(own).terms > TERMS:  # Code that only long rows reach has met no large values yet.
        cases.insert(0, Case(own, "huge", setting))
    return small + [case._replace(admits=binding) for case in cases]


def swept_cases(
    op: Op, binding: Binding, costs: Costs, sweep: Iterable[Mapping[str, float]]
) -> list[Case]:
    """The call's setting with each of these values of its attrs, at a medium size."""
    called, cases = setting_of(op, binding), []
    for moved in sweep:
        label = ",".join(f"{name}={value:.9g}" for name, value in moved.items())
        setting = called._replace(attrs=called.attrs | dict(moved), label=label)
        every = _Shapes(Calls(op, setting), costs).with_every_regime(once=True)
        own = Case(bind(op, binding.input_types(), binding.attrs | dict(moved)), "normal", setting)
        cases += [case for case in every if case.regime in _SWEPT_REGIMES] or [own]
    return cases


def _rows_to_prove(binding: Binding, most_bytes: float) -> int:
    """A kernel meets a call in pieces that fit a binding. So one row more than fits shows it the
    largest piece that any call can, and one at an offset."""
    rows = prod(binding.batch)
    if not all(view.batch for view in binding.outputs.values()):
        return rows
    views = (*binding.inputs.values(), *binding.outputs.values())
    widest = max(
        prod(view.sizes) * element_bytes(view) for view in views if prod(view.own_batch) == rows
    )
    return rows if rows * widest <= most_bytes else min(rows, int(most_bytes) // widest + 1)


def _flattened(calls: Calls, binding: Binding, rows: int) -> Binding:
    """With "..." as one dimension of so many rows, so that they can come from a pool.

    An input that all rows share stays shared, and one that only some share isn't expanded.
    """
    total = prod(binding.batch)
    counts = {name: prod(view.own_batch) for name, view in binding.inputs.items() if view.batch}
    if not {1, total}.issuperset(counts.values()):
        return binding
    shared = {name: () for name, count in counts.items() if count < total}
    return with_rows(calls, binding, rows, shared) or binding


def _with_extremes(bindings: Iterable[Binding], setting: Setting, costs: Costs) -> list[Case]:
    """Rows take turns at rising and falling, so only a lone row needs a case for each."""
    cases = []
    for binding in bindings:
        cases.append(Case(binding, "rising", setting))
        if any(prod(view.own_batch) == 1 for view in binding.inputs.values()):
            cases.append(Case(binding, "falling", setting))
        if costs(binding).multiplies:  # A long product of any other values is 0, whatever is lost.
            cases.append(Case(binding, "unit", setting))
    return cases


class _Shapes:
    """Chooses sizes for "..." and each symbol, which are all called dimensions here."""

    def __init__(self, calls: Calls, costs: Costs, reach: int = 1) -> None:
        self.calls, self.costs = calls, costs
        self.reach = reach  # multiplies each limit of the base envelope
        self.dimensions = [BATCH] * calls.batched + calls.symbols
        self._found: dict[frozenset[tuple[str, int]], Binding | None] = {}

    def with_every_regime(self, *, once: bool = False) -> list[Case]:
        if len(self.dimensions) == 1:
            found = [self._near(self._each([size])) for size in (257, 2053)]
        else:
            found = [self._medium(_MEDIUM), self._near(self._each(_SMALL))]
        bindings = [binding for binding in found if binding]
        if once:  # The far end of an int attr's range may cost too much; a call then proves it.
            bindings = [binding for binding in bindings if self._fits(binding, WORK)][:1]
        setting = self.calls.setting
        return [Case(binding, regime, setting) for binding in bindings for regime in VALUE_REGIMES]

    def at_edges(self, tiles: set[int], corner_work: int) -> list[Binding]:
        """1, primes and each side of each tile: in one dimension at a time, then in all."""
        sides = {tile + step for tile in tiles for step in (-1, 0, 1) if 1 < tile < DIMENSION}
        edges = sorted({1, 2, 3, 7, 13, 97, 1021, *sides, 2 * max(sides, default=0) % DIMENSION})
        small = self._each(_SMALL)
        found = [self._near(small | {name: edge}) for edge in edges for name in self.dimensions]
        corners = (self._near(self._each([edge]) | self._batch(1)) for edge in edges)
        found += [each for each in corners if each and self._fits(each, corner_work)]
        found += self.lone()
        found += [self._medium(_MEDIUM[turn:] + _MEDIUM[:turn]) for turn in range(len(_MEDIUM))]
        return [each for each in found if each and self._fits(each, _EDGE_WORK)]

    def lone(self) -> list[Binding]:
        """Each dimension alone. A kernel may share a lone row among a workgroup, in other code."""
        found = [self._near(self._each([1]) | {name: 1021}) for name in self.dimensions]
        return [each for each in found if each and self._fits(each, _EDGE_WORK)]

    def broadcast(self) -> list[Binding]:
        """No "..." at all, several dimensions of it, and each input broadcast against the rest."""
        symbols = self._symbols(self._each(_SMALL))
        found = [self.calls.near(batch, symbols) for batch in ((), (2, 3, 5))]
        batched = [port.name for port in self.calls.ports if port.batched]
        for name in batched if len(batched) > 1 else ():
            found += [self.calls.near((3, 5), symbols, {name: own}) for own in ((), (3, 1))]
        return [each for each in found if each]

    def short_rows(self) -> list[Binding]:
        """Many of them: a sum in too few digits shows where errors have no room to cancel."""
        if not (self.calls.batched and self.calls.symbols):
            return []
        binding = self._near(self._each([5]) | self._batch(DIMENSION))
        return [binding] if binding and self._fits(binding, WORK) else []

    def long_rows(self) -> list[Case]:
        """Rows that a workgroup shares have a text of their own, whose walk through a "..." of
        several strides no other case reaches: that needs a moved axis or a broadcast input."""
        batched = [port.name for port in self.calls.ports if port.batched]
        own = {batched[0]: (2, 1)} if len(batched) > 1 else {}
        for name in self.calls.symbols if batched else ():
            sizes = self._symbols(self._each([1])) | {name: LONG_ROW + 1}
            binding = self.calls.near((2, 3), sizes, own)
            cost = self.costs(binding) if binding else None
            if binding and cost and cost.terms > LONG_ROW and cost.work <= _EDGE_WORK:
                is_strided = own or not all(view.is_plain for view in binding.inputs.values())
                case = Case(binding, "rising", self.calls.setting, widens=False)
                return [case] if is_strided else []
        return []

    def largest(self, filled: int = WORK) -> list[Binding]:
        """Each dimension at its largest, then each tensor, with the rest `filled` to that work."""
        together = [self.calls.symbols, self.dimensions]
        leaders = [[name] for name in self.dimensions] + together
        for port in (*self.calls.ports, *self.calls.op.outputs):
            used = {name for size in port.sizes for name in names_in(size)}
            own = [name for name in self.calls.symbols if name in used]
            leaders.append(own if len(own) > 1 else [BATCH] * port.batched + own)
        found = []
        for leader in dict.fromkeys(tuple(each) for each in leaders if each):
            sizes = self._grown(
                self._each([1]), leader, filled if list(leader) in together else WORK
            )
            rest = [name for name in self.dimensions if name not in leader]
            for names in (rest, *([name] for name in reversed(rest) if filled == WORK)):
                sizes = self._grown(sizes, names, filled)
            found.append(self._near(sizes))
        many = 10**6 * self.reach
        # "..." and a dimension list stand for any number of dimensions, so they may grow further.
        open_ended = [BATCH] if self.calls.batched else list(self.calls.setting.lists)[:1]
        if open_ended and not any(each and elements_of(each) >= many for each in found):
            found.append(self._near(self._grown(self._each([13]), open_ended, WORK, ELEMENTS)))
        return [each for each in found if each and self._fits(each, WORK)]

    def _grown(
        self, sizes: dict[str, int], names: Sequence[str], work: int, most: int = DIMENSION
    ) -> dict[str, int]:
        most *= self.reach

        def too_large(size: int) -> bool:
            binding = self._near(sizes | dict.fromkeys(names, size))
            return binding is None or not self._fits(binding, work)

        if not names or not too_large(most):
            return sizes | dict.fromkeys(names, most)
        return sizes | dict.fromkeys(names, bisect_right(range(1, most), False, key=too_large) or 1)

    def _medium(self, sizes: Sequence[int]) -> Binding | None:
        """These sizes, in a small batch; halved for an op with too many dimensions."""
        while True:
            wanted = dict(zip(self.calls.symbols, cycle(sizes))) | self._batch(3)
            binding = self._near(wanted)
            if binding is None or self._fits(binding, _MEDIUM_WORK) or max(sizes) == 1:
                return binding
            sizes = [(size + 1) // 2 for size in sizes]

    def _fits(self, binding: Binding, work: int) -> bool:
        cost = self.costs(binding)
        return max(cost.elements / ELEMENTS, cost.work / work, cost.terms / TERMS) <= self.reach

    def _each(self, sizes: Sequence[int]) -> dict[str, int]:
        return dict(zip(self.dimensions, cycle(sizes)))

    def _batch(self, size: int) -> dict[str, int]:
        return {BATCH: size} if self.calls.batched and self.calls.symbols else {}

    def _symbols(self, sizes: Mapping[str, int]) -> dict[str, int]:
        return {name: sizes[name] for name in self.calls.symbols}

    def _near(self, sizes: Mapping[str, int]) -> Binding | None:
        if (key := frozenset(sizes.items())) not in self._found:
            batch: Shape = (sizes[BATCH],) if BATCH in sizes else ()
            self._found[key] = self.calls.near(batch, self._symbols(sizes))
        return self._found[key]
