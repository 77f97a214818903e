"""The authoring check of what an author adds to a proof, or takes from it: samples and skips."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scellis.entities.calls.binding import Binding, TensorType, bind
from scellis.entities.calls.size_faults import launch_size_faults
from scellis.entities.calls.views import Shape
from scellis.entities.checks.signatures import bounds_faults
from scellis.entities.digests import SPELLED_FLOATS
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Op, Sample, Skip
from scellis.entities.schema.signature import DType, spell_bounds
from scellis.entities.schema.struct import Fault, FieldPath

_SAMPLE_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")
_MOST_SAMPLES, _MOST_SKIPS = 64, 16
_LARGEST_F32 = 3.4028235e38


def bind_sample(op: Op, sample: Sample, dtypes: Mapping[str, DType]) -> Binding:
    types = {
        name: TensorType(dtypes.get(name, "f32"), _flattened(name, value)[0])
        for name, value in sample.inputs.items()
    }
    return bind(op, types, sample.attrs)


def sample_faults(op: Op) -> Iterator[Fault]:
    if len(op.samples) > _MOST_SAMPLES:
        yield Fault(("samples",), f"an op has at most {_MOST_SAMPLES} samples")
        return
    for position, sample in enumerate(op.samples):
        taken = sample.name in (each.name for each in op.samples[:position])
        if taken or not _SAMPLE_NAME.fullmatch(sample.name):
            message = "a sample needs a name of its own, of up to 64 letters, digits and `_`"
            yield Fault(("samples", position, "name"), message)
        try:
            _check_sample(op, sample)
        except ScellisError as error:
            yield Fault(("samples", position), error.problems[0].message, error.problems[0].hint)


def skip_faults(skips: Sequence[Skip], op: Op) -> Iterator[Fault]:
    if len(skips) > _MOST_SKIPS:
        yield Fault(("skips",), f"a kernel has at most {_MOST_SKIPS} skips")
        return
    numeric = {port.name for port in op.inputs if "bool" not in port.dtypes}
    for position, skip in enumerate(skips):
        path: FieldPath = ("skips", position)
        if not skip.reason.strip():
            yield Fault((*path, "reason"), "a skip needs a reason")
        if (skip.where is None) == (not skip.outside):
            yield Fault(path, "a skip has either `where` or `outside`")
        if skip.where is not None:
            yield from launch_size_faults(skip.where, op, (*path, "where"))
        for name, bounds in skip.outside.items():
            if name not in numeric:
                yield Fault((*path, "outside"), f"{name!r:.70} is not an input of numbers")
            yield from bounds_faults(bounds, op, (*path, "outside", name))


def _check_sample(op: Op, sample: Sample) -> None:
    binding = bind_sample(op, sample, {port.name: min(port.dtypes) for port in op.inputs})
    for name, (low, high) in binding.domains.items():
        if not all(low <= value <= high for value in _flattened(name, sample.inputs[name])[1]):
            message = f"input {name!r} of the sample leaves its domain {spell_bounds((low, high))}"
            raise ScellisError.of("record", message)
    if any(0 in view.abi_shape for view in binding.outputs.values()):
        raise ScellisError.of("record", "the sample's output is empty, so no kernel would run")


def _flattened(name: str, value: Any) -> tuple[Shape, list[float]]:
    shape, level = [], [value]
    while all(isinstance(each, list | tuple) and 0 < len(each) == len(level[0]) for each in level):
        shape.append(len(level[0]))
        level = [item for each in level for item in each]
    level = [SPELLED_FLOATS.get(each, each) if isinstance(each, str) else each for each in level]
    if not all(isinstance(each, int | float) and abs(each) <= _LARGEST_F32 for each in level):
        message = f"input {name!r:.70} of the sample is not a full array of finite numbers"
        raise ScellisError.of("record", message, "write a number, or nested lists of one length")
    return tuple(shape), level
