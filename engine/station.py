"""One worker on one device: starting it again when it is gone, and the tensors that it keeps."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import msgpack

from scellis.engine.budgets import BUDGETS
from scellis.engine.resident import DeviceTensor, Ledger, at_hand
from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import DType
from scellis.runtime.devices import REFERENCE, Profile, choose, run_worker
from scellis.runtime.workers.forks import no_fork, tell_of_forks
from scellis.runtime.workers.process import NeverBegun
from scellis.runtime.workers.serving import lost_tensor

T = TypeVar("T")

_START = BUDGETS["community"]
_COPIES = 3  # of a tensor on its way to or from the device


class Station:
    """Safe across threads, which take turns, and in a fork, which gets a worker of its own."""

    def __init__(self, device: str) -> None:
        self._device, self._worker = device, run_worker()
        self._lock = threading.RLock()
        self._profile: Profile | None = None
        self._note: str | None = None  # why the device isn't the one that was wished for
        self._device_name = REFERENCE
        self._setting = b""  # the choice, as a worker is told it
        self._chosen = self._prepared = False
        self._ledger = Ledger(self)
        tell_of_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def start(self) -> None:
        """Let the worker load while the caller does other work. Optional."""
        with self._lock:
            if not self._worker.running:
                self._prepared, self._ledger = False, Ledger(self)
                self._worker.start()

    def hold(self, value: Any) -> DeviceTensor:
        """A copy of an array on the device."""
        with no_fork:
            from scellis.engine.inputs import as_array
            from scellis.runtime.values import DTYPE_OF

        array = as_array(value, "a tensor for the device")

        def attempt() -> DeviceTensor:
            self.sweep()
            key = self._ledger.new_key()
            self._move("hold", (self._setting, key, array), array.nbytes)
            return self._handle(key, DTYPE_OF[array.dtype], array.shape)

        return self._with_worker(attempt)

    def fetch(self, tensor: DeviceTensor) -> Any:
        with self._lock, suppress(NeverBegun):
            if self._worker.running:
                return self._move("fetch", self._ledger.key_of(tensor), tensor.nbytes)
        raise lost_tensor()

    def sweep(self) -> None:
        """Free the tensors that nobody refers to. A worker that fails has freed them too."""
        with self._lock, suppress(ScellisError):
            if (dropped := self._ledger.take_dropped()) and self._worker.running:
                self._move("free", dropped, 0)

    def _with_worker(self, attempt: Callable[[], T]) -> T:
        """A worker that was killed a moment ago may still look alive, until it is called."""
        with self._lock:
            with suppress(NeverBegun):
                self._prepare()
                return attempt()
            self._prepare()
            return attempt()

    def _at_hand(self, given: dict[str, Any]) -> dict[str, Any]:
        """Outside the lock, since it may wait for another engine."""
        if not any(isinstance(each, DeviceTensor) for each in given.values()):
            return given
        if not self._chosen:
            self._with_worker(lambda: None)
        return {name: at_hand(each, self, self._device_name) for name, each in given.items()}

    def _handle(self, key: str, dtype: DType, shape: Sequence[int]) -> DeviceTensor:
        return DeviceTensor(self, self._ledger, key, dtype, tuple(shape), self._device_name)

    def _move(self, method: str, payload: object, size: int) -> Any:
        memory = _START.memory + self._ledger.nbytes + _COPIES * size
        return self._worker.call(method, payload, seconds=_START.seconds, memory=memory)

    def _prepare(self) -> None:
        self.start()
        if not self._chosen:
            self._profile, self._note = choose(self._device, self._worker)
            self._device_name = self._profile.name if self._profile else REFERENCE
            self._setting = msgpack.encode((self._profile, self._device == "auto"))
            self._chosen = True
        if not self._prepared:
            self._move("prepare", self._setting, 0)
            self._prepared = True
