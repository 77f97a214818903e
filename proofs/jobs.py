"""What the prover and its worker say to each other.

A job opens a proof and is answered with its steps. Each step is then a call of its own, under its
own limits, so that a hang or a crash is laid to one case. A summary closes the proof.
"""

from typing import Any, Protocol

from msgspec import Struct

from scellis.entities.calls.binding import Binding, TensorType, bind
from scellis.entities.errors import Place
from scellis.entities.schema.kernel_fields import Recipe, Skip
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import DType
from scellis.proofs.envelope import Extent
from scellis.runtime.devices import Profile


class KernelJob(Struct, frozen=True):
    op: Op
    reference: str
    source: str | None  # None for the generated kernel
    recipe: Recipe
    dtype: DType
    device: Profile | None  # None where the cases are only listed
    seed: int
    call: tuple[dict[str, TensorType], dict[str, Any]] | None = None  # to extend the envelope to
    new_variant: bool = False
    ranges: dict[str, tuple[float, float]] = {}  # of float attrs, to be swept beside the call
    file: str | None = None  # the name of `source`
    slow: bool = False  # whether the slow cases follow the others
    skips: tuple[Skip, ...] = ()

    @property
    def binding(self) -> Binding | None:
        return bind(self.op, *self.call) if self.call else None


class GradientJob(Struct, frozen=True):
    parcel: Any  # the op's closure
    op: str
    seed: int


Job = KernelJob | GradientJob


class Step(Struct, frozen=True):
    label: str
    elements: int  # of the largest tensor
    work: int
    slow: bool = False
    skip: str | None = None  # the author's reason why it never runs
    nonfinite: bool = False  # whether it has infinities or NaN, which can't fail a proof


class Finding(Struct, frozen=True):
    cause: str
    message: str
    place: Place | None = None  # of a fault in the kernel's text, which no one case is to blame for


class Summary(Struct, frozen=True):
    worst: float = 0.0
    envelope: tuple[Extent, ...] = ()
    finding: Finding | None = None  # against the cases as a whole
    overflows: bool = False


class Element(Struct, frozen=True):
    """The element of a case that is furthest off."""

    share: float  # of its bound; above 1 fails
    output: str
    at: tuple[int, ...]
    got: float
    want: float
    bound: float


class Evidence(Struct, frozen=True):
    """Of the case that ran last. The arrays, by output, come only on request."""

    worst: Element | None = None
    got: dict[str, Any] = {}
    want: dict[str, Any] = {}  # float64
    bound: dict[str, Any] = {}  # infinite where an element isn't judged


class Proof(Protocol):
    """One that also has `evidence(arrays: bool) -> Evidence` is asked for it after a step."""

    @property
    def steps(self) -> list[Step]: ...
    def run(self, position: int) -> Finding | None: ...
    def summary(self) -> Summary: ...
