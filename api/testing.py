"""Inputs for a user's own tests. The pytest plugin's `make_tensor` fixture is built on this."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import DType
from scellis.proofs.cases.picking import parse_dtypes
from scellis.runtime.devices import Profile
from scellis.runtime.dtypes import NUMPY_DTYPES


def make_tensor(
    shape: int | Sequence[int],
    *,
    dtype: DType = "f32",
    device: Profile | None = None,
    low: float | None = None,
    high: float = 9,
    seed: int | np.random.Generator = 0,
) -> NDArray[Any]:
    """Uniform values from `low` to `high`, both included, in a dtype that the device has."""
    (dtype,) = parse_dtypes([dtype])
    if device and dtype not in device.dtypes:
        hint = f"it has {', '.join(device.dtypes)}"
        raise ScellisError.of("input", f"{device.name} has no {dtype}", hint)
    random, kind = np.random.default_rng(seed), NUMPY_DTYPES[dtype]
    if dtype == "bool":
        return np.asarray(random.integers(0, 2, shape), kind)
    low = (0 if dtype == "u32" else -9) if low is None else low
    if kind.kind != "f":
        low, high = np.ceil(low), np.floor(high)
    limits = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
    if not float(limits.min) <= low <= high <= float(limits.max):
        raise ScellisError.of("input", f"{low:g} to {high:g} is no range of {dtype}")
    if kind.kind == "f":
        return np.asarray(random.uniform(low, high, shape), kind)
    return np.asarray(random.integers(int(low), int(high), shape, endpoint=True), kind)
