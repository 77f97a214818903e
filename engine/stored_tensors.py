"""A tensor in a verified safetensors file, read and converted a part at a time."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from scellis.engine.paged import PAGE, PagedFile
from scellis.engine.safetensors_format import decode_elements
from scellis.entities.calls.views import Shape
from scellis.entities.schema.signature import DType
from scellis.entities.tensor_headers import ENCODINGS, Entry
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.tensors import Array
from scellis.runtime.values import as_tensor


class StoredTensor(NamedTuple):
    file: PagedFile
    name: str
    entry: Entry
    dtype: DType  # what its elements become

    @property
    def shape(self) -> Shape:
        return self.entry.shape

    def array(self) -> Array:
        return self.elements(0, prod(self.shape)).reshape(self.shape)

    def unconverted(self) -> Array:
        """In the file's own dtype, but BF16 as the float32 with the same upper bits."""
        return self._stored(0, prod(self.shape)).reshape(self.shape).copy()

    def elements(self, start: int, count: int) -> Array:
        return self._converted(self._stored(start, count))

    def rows(self, indices: Array) -> Array:
        """`indices` ascend. Rows that lie near each other are read together."""
        width = prod(self.shape[1:])
        row_bytes = width * ENCODINGS[self.entry.encoding].width
        places = indices.astype(np.int64) * row_bytes
        apart = (np.diff(places) > PAGE + row_bytes) | (np.diff(places // (64 * PAGE)) > 0)
        parts = []
        for near in np.split(indices, np.flatnonzero(apart) + 1):
            first, count = int(near[0]), int(near[-1] - near[0]) + 1
            parts.append(
                self._stored(first * width, count * width).reshape(count, width)[near - first]
            )
        return self._converted(np.concatenate(parts))

    def _stored(self, start: int, count: int) -> Array:
        encoding, _, offset = self.entry
        width = ENCODINGS[encoding].width
        return decode_elements(self.file.read(offset + start * width, count * width), encoding)

    def _converted(self, stored: Array) -> Array:
        if stored.dtype == bool:
            stored = stored.view(np.uint8) != 0  # A file may hold any byte there.
        return as_tensor(stored, self.dtype, f"{self.name!r:.80} in {self.file.name}").on_host()


def rows_across(shards: Sequence[StoredTensor], indices: Array) -> Array:
    """These rows of the shards laid end to end, each row flat."""
    distinct, order = np.unique(indices, return_inverse=True)
    found = np.empty((len(distinct), prod(shards[0].shape[1:])), NUMPY_DTYPES[shards[0].dtype])
    start = 0
    for shard in shards:
        low, high = np.searchsorted(distinct, [start, start + shard.shape[0]])
        if low < high:
            found[low:high] = shard.rows(distinct[low:high] - start)
        start += shard.shape[0]
    return found[order]
