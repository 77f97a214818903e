"""The calls of ops that a backward pass walks back along."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from scellis.entities.calls.binding import Binding
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import FLOATS
from scellis.runtime.host import Frame
from scellis.runtime.tensors import Tensor


class Taped(NamedTuple):
    """One call of an op."""

    frame: Frame
    op: Op
    binding: Binding
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]


class Tape:
    """The calls of ops that depend on the inputs whose gradients are wanted."""

    def __init__(self, sources: Iterable[Tensor]) -> None:
        self.tracked = {tensor for tensor in sources if tensor.dtype in FLOATS}
        self.calls: list[Taped] = []

    def note(self, *fields: Any) -> None:
        call = Taped(*fields)
        if not self.tracked.isdisjoint(call.inputs.values()):
            self.calls.append(call)
            self.tracked.update(each for each in call.outputs.values() if each.dtype in FLOATS)

    def refuse_if_tracked(self, values: Iterable[object], what: str) -> None:
        """Going on would give a gradient that silently leaves out a path."""
        if any(isinstance(each, Tensor) and each in self.tracked for each in values):
            message = (
                f"no gradient can pass through {what}, in a block that is being differentiated"
            )
            raise ScellisError.of("failed", message, "compute that with ops")
