"""Few enough elements of a case's outputs to draw or to keep."""

from typing import NamedTuple

import numpy as np

from scellis.proofs.jobs import Evidence
from scellis.proofs.tolerance import Expected

_MOST = 1024


class Sample(NamedTuple):
    """Evenly spaced elements of one output, from its first to its last; then the worst."""

    flat: list[int]
    got: list[float]
    want: list[float]
    bound: list[float]


def samples_of(evidence: Evidence) -> dict[str, Sample]:
    samples = {}
    for name in evidence.got:
        parts = evidence.got, evidence.want, evidence.bound
        got, want, bound = (np.ravel(each[name]) for each in parts)
        spaced = np.linspace(0, got.size - 1, min(got.size, _MOST)).round().astype(int)
        flat = np.append(spaced, Expected(want, bound).excess(got).argmax())
        columns = (each[flat].astype(np.float64).tolist() for each in (got, want, bound))
        samples[name] = Sample(flat.tolist(), *columns)
    return samples
