"""What a back end gives. wgpu is the first; others are plug-ins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scellis.entities.schema.kernel_fields import Access
from scellis.entities.schema.signature import DType
from scellis.runtime.devices import Limits

Buffer = Any  # It has a `size` in bytes; the rest is the back end's affair.
Pipeline = Any
Bytes = bytes | bytearray | memoryview


class Span(NamedTuple):
    """The bytes of a buffer that one binding shows."""

    buffer: Buffer
    offset: int
    size: int


class Program(NamedTuple):
    """One entry point of a WGSL module, and what it binds."""

    source: str
    slots: tuple[tuple[int, int, Access], ...]  # each with its group and binding
    entry: str = "main"
    constants: tuple[tuple[str, float], ...] = ()  # each override's name or id, and its value
    file: str | None = None
    unvetted: bool = False  # whether nothing bounds its loops and its workgroup memory

    @classmethod
    def plain(cls, source: str, inputs: int, outputs: int, unvetted: bool = False) -> "Program":
        """One whose `main` binds the inputs, the outputs and a uniform, in group 0."""
        kinds: list[Access] = ["read" for _ in range(inputs)]
        kinds += ["read_write" for _ in range(outputs)]
        kinds.append("uniform")
        slots = tuple((0, index, kind) for index, kind in enumerate(kinds))
        return cls(source, slots, unvetted=unvetted)

    @property
    def groups(self) -> list[list[tuple[int, int, Access]]]:
        """For each group up to the last: each slot's position in `slots`, binding and access."""
        groups: list[list[tuple[int, int, Access]]] = []
        for position, (group, binding, access) in enumerate(self.slots):
            groups += [[] for _ in range(len(groups), group + 1)]
            groups[group].append((position, binding, access))
        return groups


_plain = lru_cache(256)(Program.plain)


def padded(size: int) -> int:
    """Bindings and copies come in whole words, and a binding of size 0 kills the process."""
    return max(4, -(-size // 4) * 4)


class Gpu(ABC):
    """An open device. Work takes effect in the order of the calls, and may wait for a `read`."""

    is_software = False  # whether it runs on the host's own cores

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.compiled = lru_cache(256)(self.compile)

    @abstractmethod
    def create(self, size: int) -> Buffer:
        """A buffer of zeros, so that a shader can't see an earlier run."""

    @abstractmethod
    def write(self, buffer: Buffer, data: Bytes) -> None:
        """Fill the whole of a buffer that was just created."""

    @abstractmethod
    def read(self, buffer: Buffer, size: int) -> Bytes:
        """Finish the work so far, and copy out the first `size` bytes."""

    @abstractmethod
    def transfer(self, source: Span, target: Span) -> None:
        """Copy between two buffers."""

    @abstractmethod
    def compile(self, program: Program) -> Pipeline:
        """Raise a ScellisError for a shader that is refused."""

    @abstractmethod
    def run(self, pipeline: Pipeline, bound: Sequence[Span | bytes], groups: Sequence[int]) -> None:
        """Dispatch workgroups. Each of the program's slots has a span, or a uniform's bytes."""

    def discard(self) -> None:  # noqa: B027 (a back end that defers nothing needs none)
        """Forget the work that waits, so that a failed run leaves none to the next."""

    def pipeline(self, source: str, inputs: int, outputs: int, unvetted: bool = False) -> Pipeline:
        return self.compiled(_plain(source, inputs, outputs, unvetted))

    def dispatch(
        self, pipeline: Pipeline, spans: Sequence[Span], params: bytes, groups: Sequence[int]
    ) -> None:
        """Run what `pipeline` gave."""
        self.run(pipeline, [*spans, params], groups)

    def allocate(self, size: int) -> Buffer:
        return self.create(padded(size))

    def upload(self, array: NDArray[Any]) -> Buffer:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        buffer = self.allocate(data.size)
        if data.size % 4:
            data = np.pad(data, (0, buffer.size - data.size))
        if data.size:
            self.write(buffer, data.data)
        return buffer

    def download(self, buffer: Buffer, dtype: DTypeLike, count: int) -> NDArray[Any]:
        size = padded(count * np.dtype(dtype).itemsize)
        return np.frombuffer(self.read(buffer, size), dtype, count)

    def copy(self, source: Span, target: Span | None = None) -> Span:
        """By default into a new buffer."""
        target = target or Span(self.allocate(source.size), 0, source.size)
        self.transfer(source, target)
        return target


class Adapter(NamedTuple):
    """A device, as its back end declares it."""

    name: str
    driver: str
    dtypes: Collection[DType]
    limits: Limits
    open: Callable[[Limits], Gpu]
    features: Collection[str] = ()
    api: str = ""  # tells wgpu's Vulkan from its OpenGL; a plug-in goes by its entry point's name
