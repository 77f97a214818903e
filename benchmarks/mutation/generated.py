"""Proves a mutant of a generated kernel as the generator's own output.

No entity can hold such a kernel, and a worker would generate the right one. So the proof runs in
this process, with the generator's text exchanged.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.mutation.subjects import Kernel
from scellis.proofs.examiner import Examiner
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts
from scellis.proofs.worker import Desk
from scellis.runtime.devices import Profile


@contextmanager
def prover_of(mutant: Kernel, profile: Profile, receipts: Path) -> Iterator[Prover]:
    handlers = Desk().handlers()

    def call(_: Examiner, method: str, payload: object, *limits: object) -> Any:
        return handlers[method](payload)

    with (
        patch.object(Examiner, "_call", call),
        patch("scellis.proofs.conformance.generate", lambda op, text, binding: mutant(binding)),
    ):
        yield Prover(profile, Receipts(receipts))
