"""What the call machine needs from outside: code, kernels that may run, data and effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.views import Shape
from scellis.entities.entity import Entity, as_called
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Record, Runnable
from scellis.entities.schema.signature import DType
from scellis.entities.trust import Effect, Tier
from scellis.resolver.closure import Closure
from scellis.resolver.gradient_rules import gradient_holders

if TYPE_CHECKING:
    from scellis.runtime.tensors import Array

Candidate = str | None  # a kernel's pin; None stands for the generated kernel


class Code(NamedTuple):
    entity: Entity
    tier: Tier
    source: str  # empty for a composite


class Admission(NamedTuple):
    """Whether a kernel may run a call."""

    refusal: str | None  # None if it is proven for the call
    takes_nonfinite: bool = False  # whether it treats infinities and NaN as the reference does
    overflows: bool = False  # whether a value inside it can leave the range of f32


class Listed(NamedTuple):
    """One weight of a model."""

    name: str
    dtype: DType
    shape: Shape
    file: str  # the digest of its shard


@dataclass(frozen=True, slots=True)
class Frame:
    """One call in a chain, with the lowest tier down to it."""

    code: Code
    tier: Tier
    caller: "Frame | None"
    depth: int

    @property
    def chain(self) -> list[str]:
        return [frame.code.entity.pin for frame in self._upward()][::-1]

    def _upward(self) -> Iterator["Frame"]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller

    def pin_of(self, reference: object) -> str:
        """An entity reaches other code only through its own `uses`."""
        entity = self.code.entity
        if not isinstance(reference, str) or reference not in entity.uses:
            message = f"{entity.pin} calls {reference!r:.100}, which is not among its pinned uses"
            raise ScellisError.of("dynamic-call", message, "write the reference as a literal")
        return entity.uses[reference].pin


class Host(Protocol):
    def code(self, pin: str) -> Code: ...

    def candidates(self, op: str, binding: Binding) -> list[Candidate]:
        """The kernels to try, in order."""

    def admit(self, op: str, kernel: Candidate, binding: Binding) -> Admission: ...

    def prove_gradient(self, op: str) -> tuple[str, list[str]]:
        """The op or gradient rule whose gradient passes its check, and notes on those before it."""

    def prove_laws(self, reducer: str) -> None:
        """Refuse unless the reducer's laws and identity pass their tests."""

    def effect(self, effect: Effect, chain: Sequence[str], arguments: Sequence[str]) -> Any: ...

    def weights(self, model: str) -> list[Listed]: ...

    def elements(self, model: str, name: str, start: int, count: int) -> "Array":
        """A flat part of a weight."""

    def length(self, dataset: str, split: str) -> int: ...

    def rows(self, dataset: str, split: str, column: str, indices: "Array") -> "Array":
        """These rows of a column, each flat."""


def runnable(record: Record) -> Runnable:
    if not isinstance(record := as_called(record), Runnable):
        hint = "run an op, a reducer or a block; a kernel runs through its op"
        raise ScellisError.of("input", f"{record.pin} has no signature, so it can't be run", hint)
    return record


def code_in(closure: Closure, pin: str) -> Code:
    node = closure.nodes[pin]
    return Code(node.entity, node.trust or "unverified", node.entity.source(closure.read))


@dataclass(frozen=True)
class PureHost:
    """Code from a closure at hand, with no kernels, no data and no effects."""

    closure: Closure

    def code(self, pin: str) -> Code:
        return code_in(self.closure, pin)

    def candidates(self, op: str, binding: Binding) -> list[Candidate]:
        return []

    def admit(self, op: str, kernel: Candidate, binding: Binding) -> Admission:
        return Admission("only the oracle runs here")

    def prove_gradient(self, op: str) -> tuple[str, list[str]]:
        """This host serves that check itself."""
        return gradient_holders(self.closure, op)[0], []

    def prove_laws(self, reducer: str) -> None:
        """A gradient is judged by its values here. The laws are asked for when it is run."""

    def effect(self, effect: Effect, chain: Sequence[str], arguments: Sequence[str]) -> Any:
        raise ScellisError.of("effects", f"{chain[-1]} can't have `{effect}` in a proof")

    def _refuse_data(self, *asked: Any, **_: Any) -> NoReturn:
        raise ScellisError.of("failed", f"the files of {asked[0]} can't be read in a proof")

    weights = elements = length = rows = _refuse_data
