"""Where the results of a training may be written, and the file of its weights."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from scellis.engine.safetensors_format import encode_tensors
from scellis.entities.errors import Place, ScellisError
from scellis.entities.files import replacing
from scellis.entities.schema.model_records import Model
from scellis.project.snapshot import Snapshot
from scellis.runtime.tensors import Array


def check_path(path: Path, suffix: str, snapshot: Snapshot, model: str) -> None:
    """Refuse now what would lose data, or would be refused after all the work."""
    if path.suffix.lower() != suffix or path.is_dir():
        hint = f"name a file that ends in {suffix}"
    elif not next(each for each in path.resolve().parents if each.exists()).is_dir():
        hint = "a file stands where its folder would be"
    elif holder := _holder_of(path, snapshot, model):
        hint = f"it is a file of {holder}; only a model's one weights file can be replaced"
    else:
        return
    raise ScellisError.of("input", "the result can't be written here", hint, Place(str(path)))


def _holder_of(path: Path, snapshot: Snapshot, model: str) -> str | None:
    """The entity that would lose a file. All weights in one of several shards would clash."""
    for draft in snapshot.drafts.values() if path.exists() else ():
        record = draft.record
        names = [x for x in draft.files if path.samefile(snapshot.root / draft.written.beside(x))]
        is_trained = isinstance(record, Model) and record.pin == model
        own = [name for _, name in record.shards] if isinstance(record, Model) else []
        if names and not (is_trained and names == own):
            return record.pin
    return None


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
