"""Times one call: of a block as a whole, or of an op on each kernel and on the oracle."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scellis.engine.inputs import converted
from scellis.engine.kernels import Offer, Source, offers
from scellis.engine.one_kernel import OneKernelEngine
from scellis.engine.resident import DeviceTensor
from scellis.engine.results import RunResult
from scellis.engine.tuned import with_tuned
from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.calls.sized import at_bound
from scellis.entities.kernels.recipes import admits
from scellis.entities.schema.records import Mode, Op
from scellis.project.session import Session
from scellis.project.targets import target_of
from scellis.proofs.cases.cost import cost_of
from scellis.proofs.cases.values import nudged, seeded
from scellis.proofs.tolerance import Expected, expect, usual_size
from scellis.resolver.closure import Closure
from scellis.running.loaded import Loaded, load
from scellis.running.made_up import completed
from scellis.running.selection import Engines
from scellis.runtime.devices import REFERENCE, choose_device
from scellis.runtime.host import Candidate, code_in
from scellis.runtime.values import DTYPE_OF, typed_attrs

_SECONDS, _FEWEST_CALLS, _MOST_CALLS = 0.25, 3, 200


class Times(Struct, frozen=True):
    """Milliseconds. `low` and `high` are the quartiles."""

    median: float
    low: float
    high: float
    calls: int


class Timed(Struct, frozen=True):
    kernel: str | None  # an id, "generated" or "reference"; None for a block
    source: Source | Literal["oracle", "block"]
    skipped: str | None = None  # why it has no figures
    first_ms: float | None = None
    host: Times | None = None
    resident: Times | None = None
    gigabytes_per_second: float | None = None
    error: float | None = None  # the worst element's, as a share of the op's tolerance
    speedup: float | None = None  # the oracle's time over its own, host to host


class Bench(Struct, frozen=True):
    ref: str
    device: str
    inputs: dict[str, dict[str, Any]]  # each tensor's dtype and shape
    rows: list[Timed]
    notes: list[str]


class _Call(NamedTuple):
    inputs: dict[str, Any]
    attrs: Mapping[str, Any]

    @property
    def tensors(self) -> dict[str, Any]:
        return {name: each for name, each in self.inputs.items() if isinstance(each, np.ndarray)}

    @property
    def types(self) -> dict[str, TensorType]:
        return {name: TensorType(DTYPE_OF[x.dtype], x.shape) for name, x in self.tensors.items()}


def bench(
    session: Session,
    ref: str,
    mode: Mode,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    sizes: Mapping[str, int],
    dtype: str | None,
) -> Bench:
    ask = session.options.ask  # A question of consent is put once, not at every repeat.
    session = replace(session, options=dataclasses.replace(session.options, ask=ask and cache(ask)))
    with closing(Engines(session.options.device, session.options.receipts)) as engines:
        entity = load(session, ref, engines, mode)
        record = entity.record
        hosted = {k: v.numpy() if isinstance(v, DeviceTensor) else v for k, v in inputs.items()}
        given, attrs = converted(record, hosted), typed_attrs(record, attrs)
        call = _Call(completed(record, given, attrs, sizes, dtype), attrs)
        if isinstance(record, Op):
            device, rows, notes = *_compare(session, ref, mode, call), []
        else:
            entity.to_device([0])  # The worker's start is no part of the first call.
            result, first = _timed(lambda: entity.execute(*call))
            row = _measured(Timed(None, "block", first_ms=first), entity, call, result)
            device, rows, notes = result.device, [row], result.notes
    shapes = {name: each._asdict() for name, each in call.types.items()}
    return Bench(entity.pin, device, shapes, rows, notes)


class _OneEngine(Engines):
    def __init__(self, engine: OneKernelEngine) -> None:
        self._engine = engine

    def current(self) -> OneKernelEngine:
        return self._engine


def _compare(session: Session, ref: str, mode: Mode, call: _Call) -> tuple[str, list[Timed]]:
    # By its own name, since `auto` may put the oracle in a kernel's place.
    profile, target = choose_device(session.options.device), target_of(session, ref)
    op = target.closure.nodes[target.pin].entity.as_op
    binding = bind(at_bound(op), call.inputs | call.types, call.attrs)
    device = profile.name if profile else REFERENCE
    with closing(OneKernelEngine(device, receipts=session.options.receipts)) as engine:

        def on(*kernels: Candidate) -> Loaded:
            engine.offered = list(kernels)
            return load(session, ref, _OneEngine(engine), mode)

        (entity := on()).to_device([0])
        truth, first = _timed(lambda: entity.execute(*call))
        expected = dict(_expected(entity, target.closure, call, truth))
        oracle = _measured(Timed(REFERENCE, "oracle", first_ms=first), entity, call, truth)
        rows = [
            _kernel_row(offer, on(offer.pin), call, expected)
            if admits(offer.when, binding, profile.features)
            else Timed(offer.name, offer.source, "its `when` doesn't admit this call")
            for offer in offers(with_tuned(target.closure, mode), target.pin)
            if profile
        ]
    assert oracle.host
    return device, [
        replace(row, speedup=oracle.host.median / row.host.median) if row.host else row
        for row in (*rows, oracle)
    ]


def _expected(
    oracle: Loaded, closure: Closure, call: _Call, truth: RunResult
) -> Iterator[tuple[str, Expected]]:
    """The op's tolerance, widened by what two units in the inputs' last place do to the result."""
    op, source = closure.nodes[oracle.pin].entity.as_op, code_in(closure, oracle.pin).source
    binding = bind(at_bound(op), call.inputs | call.types, call.attrs)
    level, terms = op.tolerance.level, cost_of(at_bound(op), source, binding).terms
    free = {name: x for name, x in call.tensors.items() if name not in binding.domains}
    moved = {name: x.astype(free[name].dtype) for name, x in nudged(free, seeded()).items()}
    rival = truth if level == "exact" else oracle.execute(call.inputs | moved, call.attrs)
    for name, want in truth.outputs.items():
        rivals = [each for each in (want, rival.outputs[name]) if each.shape == want.shape]
        size = usual_size(want)
        yield name, expect(want, rivals, want.dtype, level, scale=size, terms=terms, overflows=True)


def _kernel_row(offer: Offer, entity: Loaded, call: _Call, expected: dict[str, Expected]) -> Timed:
    result, first = _timed(lambda: entity.execute(*call))
    row = Timed(offer.name, offer.source)
    if result.calls[0].kernel == REFERENCE:
        # What ran in its place is no part of this row.
        reasons = (note.partition(": ")[2].rpartition("; ")[0] for note in result.notes)
        return replace(row, skipped="; ".join(filter(None, reasons)) or "a tensor is empty")
    error = max(_error(result.outputs[name], each) for name, each in expected.items())
    if error > 1:
        why = f"on these inputs its error is {error:.3g} times what the op's tolerance allows"
        return replace(row, skipped=why)
    return _measured(replace(row, first_ms=first, error=error), entity, call, result)


def _error(got: Any, expected: Expected) -> float:
    if got.shape != expected.want.shape:
        return np.inf
    return float(Expected(*map(np.ravel, expected)).excess(got.ravel()).max(initial=0))


def _measured(row: Timed, entity: Loaded, call: _Call, result: RunResult) -> Timed:
    host, resident = _repeated(lambda: entity.execute(*call)), None
    if row.source != "oracle" and result.device != REFERENCE:
        held = call.inputs | {name: entity.to_device(x) for name, x in call.tensors.items()}
        entity.execute(held, call.attrs, keep=True)
        resident = _repeated(lambda: entity.execute(held, call.attrs, keep=True))
    values = (*call.tensors.values(), *result.outputs.values())
    size = sum(each.nbytes for each in values if isinstance(each, np.ndarray))
    rate = size / (resident or host).median / 1e6
    return replace(row, host=host, resident=resident, gigabytes_per_second=rate)


def _repeated(action: Callable[[], RunResult]) -> Times:
    times: list[float] = []
    while len(times) < _FEWEST_CALLS or (sum(times) < _SECONDS * 1000 and len(times) < _MOST_CALLS):
        times.append(_timed(action)[1])
    low, median, high = statistics.quantiles(times, method="inclusive")
    return Times(median, low, high, len(times))


def _timed(action: Callable[[], RunResult]) -> tuple[RunResult, float]:
    start = time.perf_counter()
    return action(), (time.perf_counter() - start) * 1000
