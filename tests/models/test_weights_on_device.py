"""A weight reaches the device in pieces, once, and leaves no copy on the host."""

import numpy as np
import pytest

from scellis.runtime.adapters import open_device
from scellis.runtime.host import Listed
from scellis.runtime.tensors import from_stored
from scellis.runtime.weights import PIECE_BYTES, stored_weights


class CountingHost:
    def __init__(self, array, dtype):
        self.array, self.dtype, self.pieces = array, dtype, []

    def weights(self, _model):
        return [Listed(name, self.dtype, self.array.shape, "file") for name in ("used", "unused")]

    def elements(self, _model, name, start, count):
        self.pieces.append((name, count))
        return self.array[start : start + count]


@pytest.mark.parametrize(
    ("dtype", "kind", "count"),
    [("f32", "f4", 5), ("f16", "f2", PIECE_BYTES // 4 + 3), ("bool", "?", PIECE_BYTES // 4 + 3)],
)
def test_a_weight_is_uploaded_once(adapter, dtype, kind, count):
    gpu, array = open_device(adapter), (np.arange(count) % 7).astype(kind)
    host = CountingHost(array, dtype)
    used = stored_weights(host, gpu, "net")["used"]
    buffer = used.on_device(gpu)
    assert np.array_equal(from_stored(gpu, buffer, dtype, array.shape), array)
    assert stored_weights(host, gpu, "another")["used"].on_device(gpu) is buffer
    names, counts = zip(*host.pieces, strict=True)
    assert set(names) == {"used"} and sum(counts) == count and max(counts) * 4 <= PIECE_BYTES
    assert np.array_equal(used.on_host(), array)
    assert len(host.pieces) == 2 * len(counts)  # The host had kept nothing.
