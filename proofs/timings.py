"""How long rival kernels took on this machine, by size class. A timing admits no kernel."""

from contextlib import suppress
from hashlib import sha256
from math import prod
from pathlib import Path

import msgspec

from scellis.entities.binding import Binding
from scellis.entities.entity import Entity
from scellis.entities.files import replacing
from scellis.proofs.examiner import runner_of
from scellis.proofs.obligations import kernel_obligation
from scellis.runtime.devices import Profile

FORMAT = 1
GENERATED = "generated"

Times = dict[str, float]  # seconds, by a kernel's pin or GENERATED


def size_class(binding: Binding, rivals: list[str]) -> str:
    """Calls with the same rivals, dtypes and order of axes, and sizes in the same octaves."""
    tensors = (
        f"{name}:{view.dtype}{[size.bit_length() for size in (prod(view.own_batch), *view.sizes)]}"
        + ("" if view.is_plain else "moved")
        for name, view in binding.inputs.items()
    )
    return " ".join([*tensors, *rivals])


class Timings:
    """Those of one op on one device: a file beside the receipts, which starts anew with theirs."""

    def __init__(self, receipts: Path, op: Entity, device: Profile) -> None:
        runner = runner_of(kernel_obligation(op, None, "f32"))
        bound = msgspec.json.encode([FORMAT, op.digest, device.key, runner])
        self._path = receipts / f"{sha256(bound).hexdigest()}.timings"

    def by_class(self) -> dict[str, Times]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, Times])
        except (OSError, msgspec.DecodeError):
            return {}

    def add(self, size: str, times: Times) -> None:
        """What can't be written, or what another process overwrites, is measured again."""
        known = self.by_class() | {size: times}
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as stream:
                stream.write(msgspec.json.encode(known))
