"""The worker that runs entities. It asks its supervisor for each piece of code as it is called."""

import os
import sys
import threading
import traceback
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from scellis.entities import limits
from scellis.entities.binding import Binding
from scellis.entities.entity import open_entity
from scellis.entities.trust import Effect
from scellis.runtime.devices import Profile
from scellis.runtime.gradients import gradients
from scellis.runtime.host import Candidate, Code
from scellis.runtime.machine import Machine
from scellis.runtime.plans import Planner
from scellis.runtime.serving import ask, serve
from scellis.runtime.values import to_host

# Each nested call may hold a QuickJS stack of 1 MiB. Only the pages that are touched cost memory.
_STACK_BYTES = (limits.CALL_DEPTH + 56) * limits.MIB
_FRAMES_PER_CALL = 20


class _Supervisor:
    def code(self, pin: str) -> Code:
        document, digest, tier, source = ask("code", pin)
        return Code(open_entity(document, digest), tier, source)

    def candidates(self, op: str, binding: Binding) -> list[Candidate]:
        return msgspec.convert(ask("candidates", _described(op, binding)), list[Candidate])

    def objection(self, op: str, kernel: str | None, binding: Binding) -> str | None:
        reason: str | None = ask("objection", (kernel, _described(op, binding)))
        return reason

    def takes_nonfinite(self, op: str, kernel: str | None, binding: Binding) -> bool:
        return bool(ask("nonfinite", (op, kernel, binding.dtype)))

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
    from scellis.runtime.gpu import adapters

    return list(adapters(backend))


def _gpu(profile: Profile | None) -> Any:
    if profile is None:
        return None
    from scellis.runtime.gpu import open_device

    return open_device(profile)


def _prepare(profile: object) -> None:
    """Open the device, so that no run's time limit pays for that."""
    _gpu(msgspec.convert(profile, Profile | None))


@lru_cache(32)
def _planner(_closure: int, profile: Profile | None) -> Planner:
    return Planner(_Supervisor(), _gpu(profile))


def _run(request: Any) -> Any:
    closure, device, pin, inputs, attrs, mode, backward = request
    profile = device and msgspec.convert(device, Profile)
    machine = Machine(_planner(closure, profile), mode)
    try:
        if backward:
            outputs = to_host(gradients(machine, None, pin, inputs, attrs, *backward))
        else:
            outputs = to_host(machine.call(None, pin, inputs, attrs))
    finally:
        if profile:
            _gpu(profile).discard()
    return outputs, list(machine.calls), list(machine.notes)


def _main() -> None:
    threading.stack_size(0)
    try:
        serve({"profiles": _profiles, "prepare": _prepare, "run": _run})
    except BaseException:
        traceback.print_exc()  # The supervisor reports the last line.
        os._exit(1)


if __name__ == "__main__":
    sys.setrecursionlimit(sys.getrecursionlimit() * 2 + limits.CALL_DEPTH * _FRAMES_PER_CALL)
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=_main)
    thread.start()
    thread.join()
