"""A small call that an entity's signature accepts, for a form to start from."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct

from scellis.engine.results import spelled
from scellis.entities.calls.binding import Binding
from scellis.entities.calls.sized import at_bound
from scellis.entities.calls.views import Shape
from scellis.entities.entity import Entity, ReadBlob, as_called
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Gradients, Op, Record, Runnable, Tolerance
from scellis.entities.schema.signature import FLOATS, DType, Port
from scellis.proofs.cases.calls import Calls, Setting
from scellis.proofs.cases.settings import kernel_dtypes, usual_setting

SIGNATURE_BYTES, MOST_VALUES, SAMPLE_BYTES = 4096, 4096, 16 * 1024

_PLAIN = {"string": "text", "int": 2, "float": 0.5, "bool": False, "json": {}}
_SCALARS = {"lr": 0.1, "step": 1, "done": 3, "total": 10}  # the ports of the training roles
_NEEDS_POSITIVE = r"\b(?:log(?:2|10|1p)?|r?sqrt|pow)\(\s*{0}\s*[,)]|\b{0} ?\*\* ?[A-Za-z]"
_REACH = 6
_WHOLE = (-math.inf, math.inf)


class Example(Struct):
    """`inputs` and `attrs` as `POST /v1/run` takes them. What can't be made up is left out."""

    inputs: dict[str, Any]
    attrs: dict[str, Any]


class Sweep(NamedTuple):
    """The input along which an op is plotted, and the range to start with."""

    along: str
    low: float
    high: float


def sweep_of(record: Record) -> Sweep | None:
    """For an elementwise op that takes floats."""
    if not isinstance(record, Op) or record.category != "elementwise":
        return None
    if any(port.dims for port in (*record.inputs, *record.outputs)):
        return None
    for port in (port for port in record.inputs if port.dtypes & FLOATS):
        low, high = (
            end if isinstance(end, int | float) else None for end in port.domain or (None, None)
        )
        start = _within(-_REACH, low, None if high is None else high - 2 * _REACH)
        return Sweep(port.name, start, _within(start + 2 * _REACH, None, high))
    return None


def _within(value: float, low: float | None, high: float | None) -> float:
    """Where the ends cross, `low` holds."""
    value = value if high is None else min(value, high)
    return value if low is None else max(value, low)


def example_of(entity: Entity, read: ReadBlob) -> Example:
    if not isinstance(record := as_called(entity.record), Runnable):
        raise ScellisError.of("input", f"{entity.pin} has no signature, so it has no example")
    for sample in record.samples[:1] if isinstance(record, Op) else ():
        if len(msgspec.json.encode(sample)) <= SAMPLE_BYTES:
            return Example(spelled(sample.inputs), spelled(sample.attrs))
    needed = [port for port in record.inputs if not port.optional]
    inputs: dict[str, Any] = {p.name: _PLAIN[p.type] for p in needed if p.type in _PLAIN}
    if (binding := _binding(record)) is None:
        return Example(inputs, {})
    attrs = {
        attr.name: binding.attrs[attr.name]
        for attr in record.attrs
        if attr.default is UNSET or attr.accepted(attr.default) != binding.attrs[attr.name]
    }
    source = entity.source(read) if isinstance(record, Op) else ""
    return Example(inputs | _tensors(record, binding, source), spelled(attrs))


def _tensors(record: Runnable, binding: Binding, reference: str) -> dict[str, Any]:
    random, tensors = Random(1), {}
    trains = record.taxonomy.startswith("webir.train.")  # Its rates and moments are positive.
    for name, view in binding.inputs.items():
        low, high = binding.domains.get(name, _WHOLE)
        if view.dtype in FLOATS and (trains or re.search(_NEEDS_POSITIVE.format(name), reference)):
            low = max(low, min(high, 0.1))
        usual = trains and not view.shape and _SCALARS.get(name)
        tensors[name] = usual or _tensor(view.shape, view.dtype, low, high, random)
    return tensors


def _binding(record: Runnable) -> Binding | None:
    """The search for allowed sizes is that of the proofs, so it is kept to small signatures."""
    signature = record.inputs, record.outputs, record.attrs, record.let, record.where
    if len(msgspec.json.encode(signature)) > SIGNATURE_BYTES:
        return None
    op = at_bound(record) if isinstance(record, Op) else _as_op(record)
    with suppress(ScellisError):
        return next(filter(None, (_small_call(op, each) for each in _settings(op))), None)
    return None


def _small_call(op: Op, setting: Setting) -> Binding | None:
    calls = Calls(op, setting)
    lists = {name: math.prod(shape) for name, shape in setting.lists.items()}
    rank = max((len(port.dims) for port in calls.ports if port.batched), default=0)
    batch = {0: (8,), 1: (2,)}.get(rank, ())
    if not (binding := calls.near(batch, dict.fromkeys(calls.symbols, 4) | lists)):
        return None
    shapes = (view.shape for view in binding.inputs.values())
    values = sum(math.prod(max(size, 1) for size in shape) for shape in shapes)
    return binding if values <= MOST_VALUES else None


def _settings(op: Op) -> Iterator[Setting]:
    """The usual one with tidier shapes, then as it is; first without its optional inputs."""
    dtypes = kernel_dtypes(op)
    usual = usual_setting(op, "f32" if "f32" in dtypes else dtypes[0])
    needed = {port.name: usual.dtypes[port.name] for port in op.inputs if not port.optional}
    tidy = [dict.fromkeys(usual.lists, shape) for shape in ((2, 3), (3,))]
    if any(len(port.dims) > 1 for port in op.inputs):
        tidy.reverse()
    for lists in (*tidy, usual.lists):
        yield usual._replace(dtypes=needed, lists=lists)
    yield usual


def _as_op(block: Runnable) -> Op:
    """A block's tensor inputs as those of an op, since its outputs don't constrain a call."""
    return Op(
        **{name: getattr(block, name) for name in ("name", "version", "attrs", "let", "where")},
        summary="",
        taxonomy="webir.op.layout",
        inputs=tuple(port for port in block.inputs if port.is_tensor),
        outputs=(Port(name="out", dtype=("f32",), shape=(4,)),),
        tolerance=Tolerance(level="exact"),
        determinism={"prod": "deterministic"},
        gradients=Gradients(kind="none"),
    )


def _tensor(shape: Shape, dtype: DType, low: float, high: float, random: Random) -> Any:
    if shape:
        return [_tensor(shape[1:], dtype, low, high, random) for _ in range(shape[0])]
    if dtype == "bool":
        return random.random() < 0.5
    low = max(low, min(-2 if dtype in FLOATS else 0, high - 1))
    value = random.uniform(low, min(high, low + (4 if dtype in FLOATS else 2)))
    return min(max(round(value, 1), low), high) if dtype in FLOATS else round(value)
