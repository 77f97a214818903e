"""The worker that runs entities. It asks its supervisor for each piece of code as it is called."""

import os
import sys
import threading
import traceback
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from scellis.entities import limits
from scellis.entities.calls.binding import Binding
from scellis.entities.entity import open_entity
from scellis.entities.trust import Effect
from scellis.runtime import residents
from scellis.runtime.devices import Profile
from scellis.runtime.gradients import gradients
from scellis.runtime.host import Admission, Candidate, Code
from scellis.runtime.machine import Machine
from scellis.runtime.planner import Planner
from scellis.runtime.stored import AsksForData
from scellis.runtime.tensors import Tensor
from scellis.runtime.values import DTYPE_OF, to_host
from scellis.runtime.workers.serving import Handler, ask, serve

if TYPE_CHECKING:
    from scellis.runtime.gpu import Gpu

# Each nested call may hold a QuickJS stack of 1 MiB. Only the pages that are touched cost memory.
# Windows takes only sizes below 256 MiB.
_STACK_BYTES = (limits.CALL_DEPTH + 55) * limits.MIB
_FRAMES_PER_CALL = 20


class _Supervisor(AsksForData):
    def code(self, pin: str) -> Code:
        document, digest, tier, source = ask("code", pin)
        return Code(open_entity(document, digest), tier, source)

    def candidates(self, op: str, binding: Binding) -> list[Candidate]:
        return msgspec.convert(ask("candidates", _described(op, binding)), list[Candidate])

    def admit(self, op: str, kernel: Candidate, binding: Binding) -> Admission:
        return Admission(*ask("admit", (kernel, _described(op, binding))))

    def prove_gradient(self, op: str) -> tuple[str, list[str]]:
        holder, notes = ask("gradient", op)
        return holder, notes

    def prove_laws(self, reducer: str) -> None:
        ask("laws", reducer)

    def effect(self, effect: Effect, chain: Sequence[str], arguments: Sequence[str]) -> Any:
        return ask("effect", (effect, chain, arguments))


def _described(op: str, binding: Binding) -> object:
    """What the supervisor binds again, since it takes nothing on trust from a worker."""
    types = {name: (view.dtype, view.shape) for name, view in binding.inputs.items()}
    return op, types, binding.values, binding.attrs


def _profiles(backend: str | None) -> list[Profile]:
    from scellis.runtime.adapters import adapters

    return list(adapters(backend))


@cache
def _device(setting: bytes) -> "tuple[Gpu | None, bool]":
    """The open device, and whether the oracle may stand in for it where that is faster."""
    profile, is_auto = msgspec.msgpack.decode(setting, type=tuple[Profile | None, bool])
    if profile is None:
        return None, False
    from scellis.runtime.adapters import open_device

    gpu = open_device(profile)
    return gpu, is_auto and gpu.is_software


def _prepare(setting: bytes) -> None:
    """Open the device, so that no run's time limit pays for that."""
    _device(setting)


@lru_cache(32)
def _planner(_closure: int, setting: bytes) -> Planner:
    gpu, may_use_oracle = _device(setting)
    return Planner(_Supervisor(), gpu, may_use_oracle=may_use_oracle)


def _run(request: Any) -> Any:
    closure, setting, pin, inputs, attrs, mode, backward, (dropped, held, keep, key) = request
    residents.free(dropped)
    inputs |= {name: residents.kept(each) for name, each in held.items()}
    machine, gpu = Machine(_planner(closure, setting), mode), _device(setting)[0]
    try:
        if backward:
            results = gradients(machine, None, pin, inputs, attrs, *backward)
        else:
            results = machine.call(None, pin, inputs, attrs)
        kept = {
            name: each
            for name, each in results.items()
            if isinstance(each, Tensor) and name in keep
        }
        outputs = to_host({name: each for name, each in results.items() if name not in kept})
        if kept:
            residents.keep({f"{key}.{name}": each for name, each in kept.items()}, gpu)
    finally:
        if gpu:
            gpu.discard()
    types = {name: (each.dtype, each.shape) for name, each in kept.items()}
    return outputs, types, machine.served(), list(machine.notes)


def _hold(request: Any) -> None:
    setting, key, array = request
    tensor = Tensor.of(array, DTYPE_OF[array.dtype])
    residents.keep({key: tensor}, _device(setting)[0])


_HANDLERS: dict[str, Handler] = {
    "profiles": _profiles,
    "prepare": _prepare,
    "run": _run,
    "hold": _hold,
    "fetch": residents.fetch,
    "free": residents.free,
}


def _main() -> None:
    threading.stack_size(0)
    try:
        serve(_HANDLERS)
    except BaseException:
        traceback.print_exc()  # The supervisor reports the last line.
        os._exit(1)


if __name__ == "__main__":
    sys.setrecursionlimit(sys.getrecursionlimit() * 2 + limits.CALL_DEPTH * _FRAMES_PER_CALL)
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=_main)
    thread.start()
    thread.join()
