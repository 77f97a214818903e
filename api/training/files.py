"""The files that a training writes."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from scellis.engine.safetensors_format import encode_tensors
from scellis.entities.errors import Place, ScellisError
from scellis.entities.files import replacing
from scellis.runtime.tensors import Array


def encode_weights(
    weights: Mapping[str, Array], bfloats: Collection[str], metadata: dict[str, str]
) -> bytes:
    """`bfloats` were widened from BF16. NumPy lacks it, so the library writes them as U16."""
    halves = {x: (weights[x].view(np.uint32) >> np.uint32(16)).astype(np.uint16) for x in bfloats}
    data = encode_tensors({**weights, **halves}, metadata)
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    for name in halves:
        header[name]["dtype"] = "BF16"
    # The library orders the metadata by chance, which would give equal weights other digests.
    text = json.dumps(header, sort_keys=True).encode()
    text += b" " * (-len(text) % 8)  # The elements stay aligned.
    return b"".join([len(text).to_bytes(8, "little"), text, memoryview(data)[start:]])


def write(path: Path, data: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(data)
    except OSError as error:
        message = f"can't be written: {error.strerror}"
        raise ScellisError.of("failed", message, at=Place(str(path))) from None
    return path
