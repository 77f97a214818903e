"""Proves the unmutated kernels on many seeds. Exits with 1 if any proof doesn't pass."""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.mutation.subjects import SUBJECTS, Bench
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts
from scellis.runtime.devices import choose_device


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    profile, passed = choose_device("webgpu"), True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        benches = {name: Bench(folder / name, SUBJECTS[name], {}) for name in options.subjects}
        print("| Seed |", " | ".join(benches), "|\n" + "| --- " * (len(benches) + 1) + "|")
        for seed in range(options.seeds):
            with closing(Prover(profile, Receipts(folder / str(seed)), seed=seed)) as prover:
                receipts = [
                    prover.discharge(each.closure, [each.obligation(each.subject.kernel)])[0]
                    for each in benches.values()
                ]
            cells = (f"{each.worst:.2f}" if each.passed else each.reason for each in receipts)
            print(f"| {seed} |", " | ".join(cells), "|", flush=True)
            passed &= all(each.passed for each in receipts)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
