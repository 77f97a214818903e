"""A call of a dataset: some rows of one split, fetched a piece at a time."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from scellis.entities.errors import ScellisError
from scellis.entities.schema.model_records import Dataset
from scellis.entities.schema.signature import Port
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.host import Host
from scellis.runtime.tensors import Array, Tensor
from scellis.runtime.weights import PIECE_BYTES


def read_batch(
    host: Host, dataset: Dataset, rows: Tensor | None, attrs: Mapping[str, Any]
) -> dict[str, Tensor]:
    """`start` and `count` cut a window from the split, and `rows` chooses within that."""
    if (split := attrs["split"]) not in dataset.splits:
        hint = f"choose one with the attr `split`: {', '.join(dataset.splits)}"
        raise ScellisError.of("input", f"{dataset.pin} has no split {split!r:.60}", hint)
    window = range(host.length(dataset.pin, split))[attrs["start"] :][: attrs["count"]]
    indices = np.arange(len(window)) if rows is None else rows.on_host().astype(np.int64)
    if (outside := indices[(indices < 0) | (indices >= len(window))]).size:
        what = f"the {len(window):,} rows chosen from the split {split!r} of {dataset.pin}"
        raise ScellisError.of("input", f"row {outside[0]} is outside {what}", "count from 0")
    indices = np.asarray(indices + window.start)
    return {port.name: _column(host, dataset, split, port, indices) for port in dataset.outputs}


def _column(host: Host, dataset: Dataset, split: str, port: Port, indices: Array) -> Tensor:
    (dtype,), sizes = port.dtypes, [size for size in port.dims if isinstance(size, int)]
    flat = indices.reshape(-1)
    column = np.empty((len(flat), prod(sizes)), NUMPY_DTYPES[dtype])
    step = max(1, PIECE_BYTES // (4 * prod(sizes) + indices.itemsize))
    for start in range(0, len(flat), step):
        wanted = flat[start : start + step]
        column[start : start + step] = host.rows(dataset.pin, split, port.name, wanted)
    return Tensor.of(column.reshape((*indices.shape, *sizes)), dtype)
