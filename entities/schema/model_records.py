"""The records of models and datasets, whose content lies in safetensors files."""

from typing import Annotated

from msgspec import Meta

from scellis.entities.schema.records import Block, Runnable
from scellis.entities.schema.signature import BATCH, Attr, Port
from scellis.entities.schema.struct import FieldPath

WEIGHTS = "weights"  # the variable in a model's body
WEIGHT_PREFIX = f"{WEIGHTS}."  # before a weight's name, in a graph and among a call's inputs

Shards = str | Annotated[tuple[str, ...], Meta(min_length=1)]

DATASET_INPUTS = (Port(name="rows", dtype=("i32",), shape=(BATCH,), optional=True),)
DATASET_ATTRS = (
    Attr(name="split", type="string", default="train"),
    Attr(name="start", type="int", default=0, range=(0, None)),
    Attr(name="count", type="int", default=2**31 - 1, range=(0, None)),
)


class Model(Block, frozen=True, kw_only=True):
    weights: Shards

    @property
    def shards(self) -> list[tuple[FieldPath, str]]:
        return _listed(self.weights, (WEIGHTS,))


class Dataset(Runnable, frozen=True, kw_only=True):
    """It has no code: a call gives some rows of a split, with an output for each column."""

    inputs: tuple[Port, ...] = DATASET_INPUTS
    attrs: tuple[Attr, ...] = DATASET_ATTRS
    splits: Annotated[dict[str, Shards], Meta(min_length=1)]

    @property
    def shards(self) -> list[tuple[FieldPath, str]]:
        return [shard for split in self.splits for shard in self.shards_of(split)]

    def shards_of(self, split: str) -> list[tuple[FieldPath, str]]:
        return _listed(self.splits[split], ("splits", split))


def _listed(shards: Shards, field: FieldPath) -> list[tuple[FieldPath, str]]:
    if isinstance(shards, str):
        return [(field, shards)]
    return [((*field, index), name) for index, name in enumerate(shards)]
