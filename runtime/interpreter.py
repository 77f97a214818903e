"""What a body, a graph and a backward pass see of the machine that runs them and their calls."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

from scellis.entities.schema.records import Runnable
from scellis.runtime.host import Code, Frame
from scellis.runtime.planner import Planner
from scellis.runtime.tape import Tape


class Interpreter(Protocol):
    planner: Planner
    notes: dict[str, None]
    tape: Tape | None

    def call(
        self,
        caller: Frame | None,
        pin: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        only: Collection[str] | None = None,
    ) -> dict[str, Any]: ...

    def enter(self, caller: Frame | None, pin: str) -> tuple[Frame, Runnable]: ...

    def enter_rule(self, op: Frame, rule: Code) -> Frame: ...
