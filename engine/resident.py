"""Tensors that stay in a worker between runs, as the caller holds them."""

import os
import threading
import time
import weakref
from collections import deque
from itertools import count
from math import prod
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import DType
from scellis.runtime.workers.serving import lost_tensor

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

_IDLE_SECONDS = 0.05  # In a loop, the next run takes the keys along before this has passed.
_DLPACK_CPU = (1, 0)
_numbers = count()


class Keeper(Protocol):
    def fetch(self, tensor: "DeviceTensor") -> "NDArray[Any]": ...

    def sweep(self) -> None: ...


class DeviceTensor:
    """A tensor in a worker. It never changes, and is freed with its last reference."""

    __slots__ = ("__weakref__", "_dtype", "_keeper", "_key", "_ledger", "_shape", "device")

    def __init__(
        self,
        keeper: Keeper,
        ledger: "Ledger",
        key: str,
        dtype: DType,
        shape: tuple[int, ...],
        device: str,
    ) -> None:
        self._keeper, self._ledger, self._key = keeper, ledger, key
        self._dtype, self._shape, self.device = dtype, shape, device
        ledger.enter(self)

    @property
    def dtype(self) -> "np.dtype[Any]":
        from numpy import dtype

        from scellis.runtime.dtypes import NUMPY_DTYPES

        return dtype(NUMPY_DTYPES[self._dtype])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"<scellis tensor of {self.dtype} {list(self.shape)} on {self.device}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a device tensor has no truth value; test its .numpy()")

    def numpy(self) -> "NDArray[Any]":
        """A copy on the host."""
        self._ledger.refuse_in_fork()
        return self._keeper.fetch(self)

    def __array__(self, dtype: "DTypeLike | None" = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a device tensor reaches the host only as a copy")
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError("a device tensor reaches the host only as a copy")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __copy__(self) -> "DeviceTensor":
        return self

    def __deepcopy__(self, _memo: object) -> "DeviceTensor":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a device tensor can't be pickled; pickle its .numpy()")


class Ledger:
    """What one worker process keeps, and what it may forget. Used under its engine's lock."""

    def __init__(self, keeper: Keeper) -> None:
        self.nbytes = 0
        self._keeper, self._process = weakref.ref(keeper), os.getpid()
        # A tensor may be collected in any thread, at any point: these two take no lock.
        self._dropped: deque[tuple[str, int]] = deque()
        self._alarm: SimpleQueue[bool] | None = None

    @staticmethod
    def new_key() -> str:
        return str(next(_numbers))

    def enter(self, tensor: DeviceTensor) -> None:
        if self._alarm is None:
            self._alarm = SimpleQueue()
            weakref.finalize(self, self._alarm.put, False)
            arguments = self._keeper, self._alarm
            threading.Thread(target=_sweep_when_idle, args=arguments, daemon=True).start()
        self.nbytes += tensor.nbytes
        weakref.finalize(tensor, self._drop, tensor._key, tensor.nbytes).atexit = False

    def owns(self, tensor: DeviceTensor) -> bool:
        return tensor._ledger is self

    def key_of(self, tensor: DeviceTensor) -> str:
        if not self.owns(tensor):
            raise lost_tensor()
        return tensor._key

    def take_dropped(self) -> list[str]:
        keys = []
        while self._dropped:
            key, size = self._dropped.popleft()
            self.nbytes -= size
            keys.append(key)
        return keys

    def refuse_in_fork(self) -> None:
        if self._process != os.getpid():
            message = "a device tensor belongs to the process that made it, and this is a fork"
            raise ScellisError.of("input", message, "take its .numpy() before the fork")

    def _drop(self, key: str, size: int) -> None:
        self._dropped.append((key, size))
        if self._alarm and self._process == os.getpid():
            self._alarm.put(True)


def at_hand(value: Any, keeper: Keeper, device: str) -> Any:
    """An input for `keeper`. What another worker keeps on the same device comes by the host."""
    if not isinstance(value, DeviceTensor):
        return value
    value._ledger.refuse_in_fork()
    if value._keeper is keeper:
        return value
    if value.device != device:
        message = f"a tensor on the device {value.device} was given to a run on {device}"
        raise ScellisError.of("input", message, "move it with .numpy()")
    return value.numpy()


def _sweep_when_idle(keeper: "weakref.ref[Keeper]", alarm: "SimpleQueue[bool]") -> None:
    while alarm.get():
        time.sleep(_IDLE_SECONDS)
        while not alarm.empty():
            if not alarm.get():
                return
        if alive := keeper():
            alive.sweep()
        del alive
