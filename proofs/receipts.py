"""Receipts: what was proven, of which bytes, on which device; and this machine's store of them.

A stored receipt is one file: an HMAC-SHA-256 in hex, a newline, and the receipt's JSON. The key
never leaves the folder, so a receipt that was damaged, edited or brought along counts for nothing.
"""

import hashlib
import hmac
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from scellis.entities.errors import Place, Problem
from scellis.entities.files import replacing
from scellis.entities.schema.signature import DType
from scellis.proofs.envelope import Extent
from scellis.proofs.kinds import KINDS, KindName
from scellis.runtime.devices import Profile

FORMAT = 1
_SECRET_BYTES = 32

Outcome = Literal["passed", "failed", "interrupted", "skipped"]
"""`interrupted` (a time-out or a crash) and `skipped` (the device lacks the dtype) say nothing
about the kernel's results, and are never stored."""


class Obligation(Struct, frozen=True):
    """One thing to prove: a kernel of an op at one dtype, or the op's gradient."""

    kind: KindName
    op: str
    op_digest: str
    subject: str | None = None  # the kernel or backward block; None if generated, or a `vjp_rule`
    subject_digest: str | None = None
    dtype: DType | None = None

    def __str__(self) -> str:
        if self.kind != "kernel":
            return f"{KINDS[self.kind].title} of {self.op}"
        kernel = f"kernel {self.subject}" if self.subject else KINDS[self.kind].title
        return f"{kernel} of {self.op} ({self.dtype})"


class Failure(Struct, frozen=True):
    case: str  # such as `user/ada/mish::forward[vulkan-f32-257-wide]`; empty if none is to blame
    cause: str  # one word to group by, such as `mismatch`, `memory`, `vacuous` or `limit`
    message: str
    place: Place | None = None

    def __str__(self) -> str:
        return f"{self.case}: {self.message}" if self.case else self.message


class Overreach(Struct, frozen=True):
    """A size past the envelope at which the kernel failed."""

    extent: Extent
    failure: Failure


class Skipped(Struct, frozen=True):
    case: str  # a case's name, or the calls that a skip describes
    reason: str  # the author's


class Receipt(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    obligation: Obligation
    device: Profile | None  # the gradient check needs none
    runner: str
    outcome: Outcome
    cases: int = 0
    worst: float = 0.0  # the largest error of a passing case, as a share of its bound
    envelope: tuple[Extent, ...] = ()
    failures: tuple[Failure, ...] = ()
    overreaches: tuple[Overreach, ...] = ()
    skips: tuple[Skipped, ...] = ()
    # Whether it treats infinities and NaN as the reference does; None if no input can hold them.
    nonfinite: bool | None = None
    overflows: bool = False  # whether it lost a result to the range of f32

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def holds(self, extent: Extent) -> bool:
        return self.passed and any(each.holds(extent) for each in self.envelope)

    @property
    def reason(self) -> str:
        """Why a receipt that didn't pass didn't."""
        device = f" on {self.device.name}" if self.device else ""
        verb = {"failed": "fails its proof"}.get(self.outcome, "could not be proven")
        return f"{self.obligation} {verb}{device}: " + "; ".join(map(str, self.failures))


def problems_of(receipts: Iterable[Receipt]) -> list[Problem]:
    """A `conformance` problem for each proof that failed or didn't finish."""
    return [
        _place(receipt).problem("conformance", receipt.reason, _hint(receipt))
        for receipt in receipts
        if receipt.outcome in {"failed", "interrupted"}
    ]


def _place(receipt: Receipt) -> Place:
    return next((each.place for each in receipt.failures if each.place), Place())


def _hint(receipt: Receipt) -> str:
    obligation = receipt.obligation
    if receipt.outcome == "interrupted":
        if obligation.kind == "kernel" and obligation.subject is None:
            return "no verdict was stored; if time ran out, allow more, as with `--timeout 600`"
        return f"no verdict was stored; look for an endless loop, then prove {obligation.op} again"
    suspect = obligation.subject or KINDS[obligation.kind].suspect
    if any(failure.cause == "reference" for failure in receipt.failures):
        suspect = "the reference"
    return f"mend {suspect}, then run `scellis prove {obligation.op}`"


class Receipts:
    """The receipts that this machine earned. Any number of processes may share the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, obligation: Obligation, device: Profile | None, runner: str) -> Receipt | None:
        path = self._path(obligation, device, runner)
        try:
            seal, _, body = path.read_bytes().partition(b"\n")
            if hmac.compare_digest(seal, self._seal(path, body)):
                return msgspec.json.decode(body, type=Receipt)
        except (OSError, msgspec.DecodeError):
            pass
        return None

    def put(self, receipt: Receipt) -> None:
        """Keep a verdict. Where the folder can't be written, it is earned again next time."""
        path = self._path(receipt.obligation, receipt.device, receipt.runner)
        body = msgspec.json.encode(receipt)
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(path) as stream:
                stream.write(self._seal(path, body) + b"\n" + body)

    def _path(self, obligation: Obligation, device: Profile | None, runner: str) -> Path:
        bound = msgspec.json.encode([FORMAT, obligation, device and device.key, runner])
        return self.folder / f"{hashlib.sha256(bound).hexdigest()}.receipt"

    def _seal(self, path: Path, body: bytes) -> bytes:
        """Covers the file's name too, so that a receipt can't stand in for another."""
        return hmac.new(self._secret, path.name.encode() + body, "sha256").hexdigest().encode()

    @cached_property
    def _secret(self) -> bytes:
        path = self.folder / "secret"
        if not path.exists():
            with suppress(FileExistsError), replacing(path, mode=0o600, overwrite=False) as stream:
                stream.write(os.urandom(_SECRET_BYTES))
        return path.read_bytes()
