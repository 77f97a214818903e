"""The safetensors format, for files and for requests alike. Damaged bytes raise ValueError."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from scellis.entities.tensor_headers import ENCODINGS
from scellis.runtime.tensors import Array

_DTYPES = {
    "BOOL": "?",
    **{f"{kind}{size * 8}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{size * 8}": f"<f{size}" for size in (2, 4, 8)},
}


class Tensors:
    """A tensor is converted when it is asked for, so an unused one may have any dtype."""

    def __init__(self, data: bytes) -> None:
        try:
            self._stored: dict[str, Any] = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]
        except safetensors.SafetensorError as error:
            raise ValueError(error) from None
        self.names = sorted(self._stored)
        # The library has checked the header, but gives the metadata only of a file.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        self.metadata: dict[str, str] = header.get("__metadata__") or {}

    def array(self, name: str) -> Array:
        tensor = self._stored[name]
        if tensor["dtype"] not in ENCODINGS:
            raise ValueError(f"the dtype {tensor['dtype']} of {name!r:.60} is not supported")
        return decode_elements(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])

    def arrays(self) -> dict[str, Array]:
        return {name: self.array(name) for name in self.names}


def decode_elements(data: bytes | memoryview, encoding: str) -> Array:
    if encoding == "BF16":  # NumPy lacks it, but it is the upper half of a float32.
        widened: Array = np.frombuffer(data, "<u2").astype("<u4") << 16
        return widened.view("<f4")
    return np.frombuffer(data, _DTYPES[encoding])


def encode_tensors(arrays: Mapping[str, Array], metadata: dict[str, str] | None = None) -> bytes:
    packed = {name: np.asarray(each, order="C") for name, each in arrays.items()}
    return safetensors.numpy.save(packed, metadata)
