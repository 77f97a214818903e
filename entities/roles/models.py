"""Models and datasets as roles, each with a skeleton that works as it is."""

from operator import attrgetter

from scellis.entities.names import stem_of
from scellis.entities.roles.model_checks import (
    dataset_faults,
    model_faults,
    split_faults,
    weight_faults,
)
from scellis.entities.roles.table import Role, Skeleton
from scellis.entities.schema.model_records import Dataset, Model

_FEATURES, _CLASSES = 4, 3
_ROWS = {"train": 96, "test": 24}


def _first_weights(name: str) -> dict[str, bytes]:
    import numpy as np
    from safetensors.numpy import save

    weights = {
        "linear.weight": np.random.default_rng(0).normal(0, 0.5, (_FEATURES, _CLASSES)),
        "linear.bias": np.zeros(_CLASSES),
    }
    narrowed = {key: each.astype(np.float32) for key, each in weights.items()}
    return {f"{stem_of(name)}.safetensors": save(narrowed)}


def _first_splits(name: str) -> dict[str, bytes]:
    import numpy as np
    from safetensors.numpy import save

    random, files = np.random.default_rng(0), {}
    for split, rows in _ROWS.items():
        labels = np.arange(rows, dtype=np.int32) % _CLASSES
        x = random.normal(3 * np.eye(_CLASSES, _FEATURES)[labels]).astype(np.float32)
        files[f"{stem_of(name)}_{split}.safetensors"] = save({"x": x, "label": labels})
    return files


_MODEL = Skeleton(
    "A linear classifier",
    f"""\
inputs:
  - {{ name: x, dtype: [f32], shape: [N, {_FEATURES}] }}
outputs:
  - {{ name: out, dtype: [f32], shape: [N, {_CLASSES}] }}
effects: []
# One safetensors file beside this record, or a list of shards.
weights: $stem.safetensors
""",
    """\
// `weights` has each tensor of the file by its name. Only those that a call uses are loaded.
return ctx.tensor.add(ctx.tensor.matmul(x, weights["linear.weight"]), weights["linear.bias"]);
""",
    _first_weights,
)

_DATASET = Skeleton(
    "Points around three centres, each with the number of its centre",
    f"""\
# The columns. Each file has a tensor of each name, with one row for each example.
outputs:
  - {{ name: x, dtype: [f32], shape: ["...", {_FEATURES}] }}
  - {{ name: label, dtype: [i32], shape: ["..."] }}
# A split is one safetensors file beside this record, or a list of shards.
splits:
  train: ${{stem}}_train.safetensors
  test: ${{stem}}_test.safetensors
""",
    more=_first_splits,
)

ROLES = {
    "webir.data.model": Role(
        _MODEL, model_faults, Model, files=attrgetter("shards"), file_faults=weight_faults
    ),
    "webir.data.dataset": Role(
        _DATASET, dataset_faults, Dataset, files=attrgetter("shards"), file_faults=split_faults
    ),
}
