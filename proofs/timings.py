"""How long rival kernels took on this machine, by size class. A timing admits no kernel.

A busy machine may give the wrong winner. So a race is run again, at growing intervals, and each
kernel keeps its best time: load only ever makes one slower.
"""

import time
from contextlib import suppress
from hashlib import sha256
from math import inf, prod
from pathlib import Path

import msgspec

from scellis.entities.calls.binding import Binding
from scellis.entities.entity import Entity
from scellis.entities.files import replacing
from scellis.proofs.examiner import runner_of
from scellis.proofs.obligations import kernel_obligation
from scellis.runtime.devices import Profile

FORMAT = 1
GENERATED = "generated"

Times = dict[str, float]  # seconds, by a kernel's pin or GENERATED

_FIRST_PAUSE, _GROWTH = 3600, 8  # seconds until the second race; the factor to each later pause


class Standing(msgspec.Struct, frozen=True):
    best: Times
    pause: float  # seconds
    raced: float  # when, in seconds since 1970

    @property
    def is_due(self) -> bool:
        return not 0 <= time.time() - self.raced < self.pause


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

    def by_class(self) -> dict[str, Standing]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, Standing])
        except (OSError, msgspec.DecodeError):
            return {}

    def add(self, size: str, times: Times) -> Standing:
        """What can't be written, or what another process overwrites, is measured again."""
        known = self.by_class()
        earlier = known.get(size, Standing({}, _FIRST_PAUSE / _GROWTH, 0))
        best = {name: min(took, earlier.best.get(name, inf)) for name, took in times.items()}
        known[size] = Standing(best, earlier.pause * _GROWTH, time.time())
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as stream:
                stream.write(msgspec.json.encode(known))
        return known[size]
