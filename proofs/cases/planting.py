"""Changes to a case's drawn inputs: into their domains, and with infinities and NaN among them."""

import math
from typing import Literal

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.domains import Interval
from scellis.entities.schema.signature import FLOATS
from scellis.proofs.cases.values import Random, Regime
from scellis.proofs.tolerance import Array
from scellis.runtime.extremes import as_held, extremes_of, finite, stray

Plant = Literal["nan", "inf", "minus_inf", "nonfinite", "enormous"]

_PLANTED: dict[Plant, tuple[float, ...]] = {
    "nan": (math.nan,),
    "inf": (math.inf,),
    "minus_inf": (-math.inf,),
    "nonfinite": (math.nan, math.inf, -math.inf),
    # Their squares or cubes overflow. No two cancel, which would leave a sum to its order.
    "enormous": (3e13, -4.7e13, 1e20, -1.37e20, 1e35, -7.3e34),
}
_AT_THE_ENDS = 0.25  # of the values that have to move


def confined(
    binding: Binding, arrays: dict[str, Array], regime: Regime, random: Random
) -> dict[str, Array]:
    moved = {}
    for name, domain in binding.domains.items():
        bounds = as_held(domain, binding.inputs[name].dtype)
        if stray(extremes_of(arrays[name]), bounds) is not None:
            values = _moved(arrays[name].astype(np.float64), bounds, regime, random)
            moved[name] = _rounded(np.clip(values, *bounds), arrays[name].dtype, bounds)
    return arrays | moved


def plantable(binding: Binding, plant: Plant) -> dict[str, list[float]]:
    """For each input, those of the plant's values that its domain allows."""
    allowed = {
        name: [
            value
            for value in _PLANTED[plant]
            if name not in binding.domains or value in binding.domains[name]
        ]
        for name, view in binding.inputs.items()
        if view.dtype in (("f32",) if plant == "enormous" else FLOATS)
    }
    return {name: values for name, values in allowed.items() if values}


def planted(
    binding: Binding, arrays: dict[str, Array], plant: Plant, terms: int, random: Random
) -> dict[str, Array]:
    """One kind is sown thinly, so that a reduction of `terms` meets it alone; the mix thickly."""
    share = {"nonfinite": 0.5, "enormous": 0.4 / (terms + 1)}.get(plant, 0.5 / (terms + 1))
    sown = {}
    for name, values in plantable(binding, plant).items():
        array = arrays[name]
        chosen = np.array(random.random(array.shape) < share)
        chosen.flat[random.integers(array.size)] = True
        if terms > 1 and array.ndim > 1:  # A fold may lose only what it starts or ends with.
            chosen.flat[[0, -1]] = True
        sown[name] = np.where(chosen, random.choice(values, array.shape), array).astype(array.dtype)
    return arrays | sown


def _moved(values: Array, bounds: Interval, regime: Regime, random: Random) -> Array:
    low, high = bounds
    least, most = extremes_of(values)
    bounded = math.isfinite(high - low)
    if regime in ("rising", "falling") and least < most:  # The planted extremes must stay so.
        if bounded:
            return np.asarray(np.interp(values, (least, most), bounds))
        return values + (low - least if math.isfinite(low) else high - most)
    if bounded:
        inside, end = random.uniform(low, high, values.shape), random.choice(bounds, values.shape)
    else:
        end = np.clip(values, low, high)
        inside = low + np.abs(values) if math.isfinite(low) else high - np.abs(values)
    redrawn = np.where(random.random(values.shape) < _AT_THE_ENDS, end, inside)
    return np.where((values < low) | (values > high), redrawn, values)


def _rounded(values: Array, dtype: "np.dtype[np.generic]", bounds: Interval) -> Array:
    if dtype.kind != "f":
        limits = np.iinfo(dtype.name)
        return np.asarray(np.clip(np.rint(values), limits.min, limits.max), dtype)
    if bounds[0] <= 0 <= bounds[1]:  # A device may take a subnormal number for zero.
        values = np.where(np.abs(values) < np.finfo(dtype.name).tiny, 0, values)
    return np.asarray(np.clip(values, *finite("f16" if dtype.itemsize == 2 else "f32")), dtype)
