"""Whether a mutant changes a result on the device. Uses no case, value or reference of a proof."""

from collections.abc import Iterator
from math import prod

import numpy as np

from benchmarks.mutation.subjects import Bench, Kernel, Shapes
from scellis.proofs.tolerance import RATES, Array
from scellis.runtime.adapters import open_device
from scellis.runtime.devices import Profile
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.kernels.guarded import Guarded

# Each is a mean and a deviation. The last is past the range of f16, so only f32 gets it.
_DRAWS = ((0.0, 1.0), (1.0, 0.25), (-30.0, 10.0), (0.0, 0.03), (0.0, 1e5))
_LARGE = 4_000_000  # Past so many elements, a call gets only the first of those.


class Witness:
    """Runs a mutant beside its original, as a run would: without a proof's guards."""

    def __init__(self, bench: Bench, profile: Profile) -> None:
        self._bench, self._gpu, self._original = bench, open_device(profile), bench.original
        self._known: dict[Shapes, list[tuple[dict[str, Array], Array]]] = {}
        dtype = NUMPY_DTYPES[bench.subject.dtype]
        rates = RATES.get(bench.op.tolerance.level)
        self._dtype, self._rate = dtype, rates[dtype.name] if rates else 0.0

    def change(self, mutant: Kernel, shapes: Shapes) -> float:
        """0 for equal results. Above 1, the change is more than the op's class allows."""
        if shapes not in self._known:
            runs = ((each, self._run(self._original, shapes, each)) for each in self._draw(shapes))
            self._known[shapes] = list(runs)
        return max(
            self._share(self._run(mutant, shapes, inputs), want)
            for inputs, want in self._known[shapes]
        )

    def _share(self, got: Array, want: Array) -> float:
        if got.tobytes() == want.tobytes():
            return 0.0
        got, want, differs = got.astype(np.float64), want.astype(np.float64), got != want
        allowed = self._rate * (np.abs(want) + np.sqrt(np.mean(want**2)))
        with np.errstate(all="ignore"):
            shares = np.abs(got - want)[differs] / allowed[differs]
        return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(initial=0))

    def _draw(self, shapes: Shapes) -> Iterator[dict[str, Array]]:
        (output,) = self._bench.bind(shapes).outputs.values()
        draws = _DRAWS[:-1] if output.dtype == "f16" else _DRAWS
        for seed, (mean, deviation) in enumerate(
            draws[: 1 if prod(output.shape) > _LARGE else None]
        ):
            random = np.random.default_rng(seed)
            yield {
                port.name: random.normal(mean, deviation, shape).astype(self._dtype)
                for port, shape in zip(self._bench.op.inputs, shapes, strict=True)
            }

    def _run(self, kernel: Kernel, shapes: Shapes, inputs: dict[str, Array]) -> Array:
        op, binding = self._bench.op, self._bench.bind(shapes)
        (output,) = Guarded(self._gpu, op, kernel(binding), binding, inputs).unguarded().values()
        return output
