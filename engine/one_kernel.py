"""An engine that is told which kernel to try, so that an op's kernels can be compared."""

from pathlib import Path
from typing import Any

from scellis.engine.consent import Consent
from scellis.engine.run import Engine
from scellis.resolver.closure import Closure
from scellis.runtime.host import Candidate


class OneKernelEngine(Engine):
    """Offers what is `offered` alone, which still has to be proven; with nothing, the oracle runs.

    A worker keeps its plans for each Closure object, so each kernel needs its own.
    """

    def __init__(self, device: str, *, receipts: Path) -> None:
        super().__init__(device, receipts=receipts)
        self.offered: list[Candidate] = []

    def _callbacks(self, closure: Closure, root: str, consent: Consent | None) -> dict[str, Any]:
        general = super()._callbacks(closure, root, consent)
        return general | {"candidates": lambda _call: self.offered}
