"""Lazy tensors. A call only records a step; a read runs the steps that lead to it, in one batch."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from scellis.entities.calls.binding import TensorType
from scellis.entities.calls.views import Shape
from scellis.entities.schema.signature import DType
from scellis.runtime.dtypes import NUMPY_DTYPES

if TYPE_CHECKING:  # A run on the oracle never loads wgpu.
    from scellis.runtime.gpu import Buffer, Gpu

Array = NDArray[Any]
Compute = Callable[[Mapping[str, "Tensor"]], Mapping[str, "Cell"]]


def to_stored(array: Array, dtype: DType) -> Array:
    """WGSL can't store a `bool`, so it lies on the device as a `u32`."""
    typed = np.asarray(array, NUMPY_DTYPES[dtype])
    return typed.astype(np.uint32) if dtype == "bool" else typed


def from_stored(gpu: "Gpu", buffer: "Buffer", dtype: DType, shape: Shape) -> Array:
    stored = gpu.download(
        buffer, np.uint32 if dtype == "bool" else NUMPY_DTYPES[dtype], prod(shape)
    )
    return stored.astype(NUMPY_DTYPES[dtype], copy=False).reshape(shape)


class Source(Protocol):
    """Elements that outlive a run, and that look after where they lie."""

    def on_host(self) -> Array: ...

    def on_device(self, gpu: "Gpu") -> "Buffer": ...


@dataclass(slots=True, eq=False, weakref_slot=True)
class Cell:
    """A tensor's elements: on the host, on the device, in both places, or still to be computed."""

    array: Array | None = None
    buffer: "Buffer" = None
    gpu: "Gpu | None" = None
    step: "Step | None" = None
    source: Source | None = None  # a weight's, in place of all the above
    readers: int = 0  # how many inputs of steps it has been
    # Its least and greatest element, once a guard has asked. Cells of the same elements share it.
    ends: list[float] = field(default_factory=list)


class Fusable(Protocol):
    def fused(self, step: "Step") -> "Step":
        """One with no link, which may also do the work of the steps before it."""


@dataclass(slots=True, eq=False)
class Step:
    """One call of an op. `compute` gets the inputs once they are ready, and fills each output."""

    compute: Compute
    inputs: Mapping[str, "Tensor"]
    # Weak, or a step that is never read would keep its inputs until a cycle is collected.
    outputs: dict[str, weakref.ref[Cell]] = field(default_factory=dict)
    link: Fusable | None = None


class Tensor:
    """Elements never change, so tensors may share a cell."""

    __slots__ = ("cell", "dtype", "shape")

    def __init__(self, dtype: DType, shape: Shape, cell: Cell) -> None:
        self.dtype, self.shape, self.cell = dtype, shape, cell

    def __repr__(self) -> str:
        return f"a tensor of {self.dtype} {list(self.shape)}"

    @classmethod
    def of(cls, array: Array, dtype: DType) -> "Tensor":
        return cls(dtype, array.shape, Cell(array))

    @classmethod
    def from_step(cls, step: Step, name: str, dtype: DType, shape: Shape) -> "Tensor":
        step.outputs[name] = weakref.ref(cell := Cell(step=step))
        return cls(dtype, shape, cell)

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    def reshaped(self, shape: Shape) -> "Tensor":
        return Tensor(self.dtype, shape, self.cell)

    def on_host(self) -> Array:
        cell = _ready(self.cell)
        if cell.source:
            return cell.source.on_host().reshape(self.shape)
        if cell.array is None:
            assert cell.gpu
            cell.array = from_stored(cell.gpu, cell.buffer, self.dtype, self.shape)
        return cell.array if cell.array.shape == self.shape else cell.array.reshape(self.shape)

    def on_device(self, gpu: "Gpu") -> "Buffer":
        cell = _ready(self.cell)
        if cell.source:
            return cell.source.on_device(gpu)
        if cell.buffer is None:
            cell.buffer = gpu.upload(to_stored(self.on_host(), self.dtype))
        return cell.buffer


def _ready(wanted: Cell) -> Cell:
    """Run the steps that `wanted` waits for, without recursion. Each lets go of its inputs."""
    waiting = [wanted]
    while waiting:
        if (step := waiting[-1].step) is None:
            waiting.pop()
        elif step.link:
            waiting[-1].step = step.link.fused(step)
        elif any(each.cell.step for each in step.inputs.values()):
            waiting += [each.cell for each in step.inputs.values() if each.cell.step]
        else:
            _run(step)
    return wanted


def _run(step: Step) -> None:
    for name, result in step.compute(step.inputs).items():
        if cell := step.outputs[name]():
            cell.array, cell.buffer, cell.gpu = result.array, result.buffer, result.gpu
            cell.source, cell.step = result.source, None
