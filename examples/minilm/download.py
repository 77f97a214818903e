"""Write entities/minilm.safetensors from sentence-transformers/all-MiniLM-L6-v2 (Apache-2.0).

It needs `pip install huggingface_hub`.
"""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


def fetch(name):
    return hf_hub_download(REPOSITORY, name, revision=REVISION)


if __name__ == "__main__":
    # PyTorch keeps a linear layer as [out, in]. Turning it here spares each call a transpose.
    weights = {
        name: np.ascontiguousarray(tensor.T) if name.startswith("encoder.") else tensor
        for name, tensor in load_file(fetch("model.safetensors")).items()
        if not name.startswith(("pooler.", "embeddings.position_ids"))
    }
    target = Path(__file__).parent / "entities" / "minilm.safetensors"
    save_file(weights, target)
    print(f"Wrote {len(weights)} tensors to {target}")
