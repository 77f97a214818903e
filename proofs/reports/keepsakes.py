"""What a run of cases leaves in files, on request: golden outputs, and plots of its failures."""

import re
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from scellis.entities.files import replacing
from scellis.proofs.jobs import Evidence
from scellis.proofs.receipts import Failure
from scellis.proofs.reports.golden import Golden
from scellis.proofs.reports.plots import error_plot
from scellis.proofs.reports.reporting import Result
from scellis.proofs.reports.samples import samples_of


@dataclass(frozen=True)
class Keepsakes:
    plots: Path | None = None
    golden: Golden | None = None
    accept: bool = False

    def take(self, result: Result, evidence: Evidence) -> Result:
        """Only a case that passed its proof is compared or accepted."""
        if not evidence.got or result.outcome == "skipped":
            return result
        if result.is_bad:
            return self._plotted(result, evidence, self.plots) if self.plots else result
        if self.golden and self.accept:
            self.golden.accept(result.name, samples_of(evidence))
        elif self.golden and (gap := self.golden.difference(result.name, samples_of(evidence))):
            return replace(result, outcome="failed", failure=Failure(result.name, "golden", gap))
        return result

    def _plotted(self, result: Result, evidence: Evidence, folder: Path) -> Result:
        owner = result.obligation.subject or result.obligation.op
        stem = re.sub(r"[^\w.=+-]+", "_", f"{owner}_{result.name.partition('::')[2]}")
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path := folder / f"{stem.strip('_')[:200]}.svg") as stream:
            stream.write(error_plot(result.name, samples_of(evidence)))
        return replace(result, plot=str(path))
