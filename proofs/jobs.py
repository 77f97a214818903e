"""What the prover and its worker say to each other.

A job opens a proof and is answered with its steps. Each step is then a call of its own, under its
own limits, so that a hang or a crash is laid to one case. A summary closes the proof.
"""

from typing import Any

from msgspec import Struct

from scellis.entities.binding import Binding, TensorType, bind
from scellis.entities.errors import Place
from scellis.entities.records import Dispatch, Op
from scellis.entities.signature import DType
from scellis.proofs.envelope import Extent
from scellis.runtime.devices import Profile


class KernelJob(Struct, frozen=True):
    op: Op
    reference: str
    source: str | None  # None for the generated kernel
    dispatch: Dispatch | None
    dtype: DType
    device: Profile
    seed: int
    call: tuple[dict[str, TensorType], dict[str, Any]] | None = None  # to extend the envelope to
    new_variant: bool = False
    file: str | None = None  # the name of `source`

    @property
    def needs_f16(self) -> bool:
        ports = (*self.op.inputs, *self.op.outputs)
        return self.dtype == "f16" or any(port.dtypes == {"f16"} for port in ports)

    @property
    def binding(self) -> Binding | None:
        return bind(self.op, *self.call) if self.call else None


class GradientJob(Struct, frozen=True):
    parcel: Any  # the op's closure
    op: str
    seed: int


class Step(Struct, frozen=True):
    label: str
    elements: int  # of the largest tensor
    work: int


class Finding(Struct, frozen=True):
    cause: str
    message: str
    place: Place | None = None  # of a fault in the kernel's text, which no one case is to blame for


class Summary(Struct, frozen=True):
    worst: float = 0.0
    envelope: tuple[Extent, ...] = ()
    finding: Finding | None = None  # against the cases as a whole
