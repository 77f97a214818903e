"""Puts faulty kernels through admission. Exits with 1 if one that changes a result is admitted."""

import argparse
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.mutation.faults import FAULTS, Mutant, mutants_of
from benchmarks.mutation.generated import prover_of
from benchmarks.mutation.subjects import SUBJECTS, Bench, Kernel
from benchmarks.mutation.witness import Witness
from scellis.entities.errors import ScellisError
from scellis.proofs.admission import Admitter
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts
from scellis.runtime.abi import Shader
from scellis.runtime.devices import Profile, choose_device

BY_PROOF, BY_CALL = "refused by the proof", "refused for the call"
SAME, CLOSE, ESCAPED = "same result", "within tolerance", "escaped"
FATES = BY_PROOF, BY_CALL, SAME, CLOSE, ESCAPED


class Verdict(NamedTuple):
    subject: str
    mutant: Mutant
    fate: str
    detail: str


class Trial:
    """The mutants of one subject."""

    def __init__(self, name: str, folder: Path, prover: Prover, profile: Profile) -> None:
        self._name, self._folder, self._prover, self._profile = name, folder, prover, profile
        original = Bench(folder / "original", SUBJECTS[name], {}).first
        mutants = [each for fault in FAULTS for each in mutants_of(original.source, fault)]
        self._mutants = {f"m{number}": each for number, each in enumerate(mutants)}
        rivals = {
            key: Shader(each.source, original.recipe)
            for key, each in self._mutants.items()
            if isinstance(original, Shader)
        }
        try:
            self._bench = Bench(folder / "mutated", SUBJECTS[name], rivals)
        except ScellisError as error:  # One that the check refuses counts as not compiling.
            for key in {Path(each.file or "").stem for each in error.problems}:
                del rivals[key], self._mutants[key]
            self._bench = Bench(folder / "checked", SUBJECTS[name], rivals)
        self._witness = Witness(self._bench, profile)

    def verdicts(self, fault: str, most: int) -> Iterator[Verdict]:
        """For a seeded sample of those that compile."""
        keys = [key for key, each in self._mutants.items() if each.fault == fault]
        random.Random(f"{self._name} {fault}").shuffle(keys)
        while keys and most:
            key = keys.pop()
            if fate := self._fate(key):
                most -= 1
                yield Verdict(self._name, self._mutants[key], *fate)

    def _fate(self, key: str) -> tuple[str, str] | None:
        mutant = self._bench.mutated(self._mutants[key].source)
        if self._bench.subject.kernel:
            return self._fate_with(self._prover, f"user/mutant/{key}@1", mutant)
        with prover_of(mutant, self._profile, self._folder / key) as prover:
            return self._fate_with(prover, None, mutant)

    def _fate_with(self, prover: Prover, pin: str | None, mutant: Kernel) -> tuple[str, str] | None:
        bench = self._bench
        (receipt,) = prover.discharge(bench.closure, [bench.obligation(pin)])
        if not receipt.passed:
            cause = receipt.failures[0].cause
            return (
                None
                if "doesn't compile" in receipt.reason or cause == "compile"
                else (BY_PROOF, cause)
            )
        admit, admitted, refused = Admitter(prover).admit, 0.0, []
        for shapes in bench.subject.calls:
            if change := self._witness.change(mutant, shapes):
                if admit(bench.closure, bench.subject.op, pin, bench.bind(shapes)).refusal:
                    refused.append(shapes)
                elif change > 1:
                    return ESCAPED, f"{change:.3g} times the tolerance at {shapes}"
                else:
                    admitted = max(admitted, change)
        if refused:
            return BY_CALL, f"at {refused[0]}"
        return (CLOSE, f"{admitted:.2g} of it") if admitted else (SAME, "")


def tables(verdicts: list[Verdict]) -> Iterator[str]:
    yield f"| Fault | mutants | {' | '.join(FATES)} |"
    yield "| --- " * (len(FATES) + 2) + "|"
    for fault in (*FAULTS, "all"):
        counts = Counter(each.fate for each in verdicts if fault in (each.mutant.fault, "all"))
        cells = (fault, counts.total(), *(counts[fate] for fate in FATES))
        yield f"| {' | '.join(map(str, cells))} |"
    yield "\n| Kernel | Fault | Edited line | Fate |\n| --- | --- | --- | --- |"
    yield from (_row(each) for each in verdicts if each.fate != BY_PROOF)


def _row(verdict: Verdict) -> str:
    subject, (fault, line, text, _), fate, detail = verdict
    edit = f"`{text}`" if text else "removed"
    return f"| {subject} | {fault} | {line}: {edit} | {fate}{': ' * bool(detail)}{detail} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--each", type=int, default=3, help="mutants for a kernel and a fault")
    options = parser.parse_args()
    profile, verdicts = choose_device("webgpu"), []
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Prover(profile, Receipts(Path(scratch, "receipts")))) as prover,
    ):
        for name in options.subjects:
            trial = Trial(name, Path(scratch, name), prover, profile)
            for verdict in (one for fault in FAULTS for one in trial.verdicts(fault, options.each)):
                print(_row(verdict), file=sys.stderr)
                verdicts.append(verdict)
    print("\n".join(tables(verdicts)))
    return int(any(each.fate == ESCAPED for each in verdicts))


if __name__ == "__main__":
    sys.exit(main())
