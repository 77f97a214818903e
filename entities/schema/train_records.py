"""The records of training, and the names of the ports by which the trainer calls each role."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from scellis.entities.schema.records import Block, Record, Runnable
from scellis.entities.schema.signature import Port
from scellis.entities.schema.struct import FieldPath, Schema

RECIPE = "webir.train.recipe"
MAX_CLIENTS = 1000
NEW = "new_"  # before the name of an optimizer's input, its output of the next value

JUDGED = ("prediction", "target")  # by a loss or a metric
STEPPED = ("param", "grad", "lr", "step")
SCHEDULED = ("lr", "done", "total")
ADAPTED = ("weight",)
AGGREGATED = ("updates", "counts")

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Init = Literal["zeros", "ones", "uniform", "normal"]

# Each field of a recipe that names entities, with their taxonomy.
PARTS = {
    "model": "webir.data.model",
    "dataset": "webir.data.dataset",
    "loss": "webir.train.loss",
    "optimizer": "webir.train.optimizer",
    "scheduler": "webir.train.scheduler",
    "adapter": "webir.train.adapter",
    "metrics": "webir.train.metric",
    "aggregation": "webir.train.aggregation",
}


class Adapter(Block, frozen=True, kw_only=True):
    init: dict[str, Init]  # how each input but `weight` starts


class Part(Schema, frozen=True, kw_only=True):
    use: str
    attrs: dict[str, Any] = {}


class Listed(NamedTuple):
    """A part, and where the recipe has it."""

    field: str
    path: FieldPath  # of its reference
    part: Part


class Recipe(Record, frozen=True, kw_only=True):
    model: str | Part
    dataset: str
    target: str  # the dataset's column that the loss compares with
    loss: str | Part
    optimizer: str | Part
    lr: Annotated[float, Meta(gt=0, le=1e30)]
    epochs: Count
    batch_size: Count
    seed: Annotated[int, Meta(ge=0, le=2**53 - 1)] = 0
    scheduler: str | Part | None = None
    adapter: str | Part | None = None
    metrics: tuple[str | Part, ...] = ()
    aggregation: str | Part | None = None
    clients: Annotated[int, Meta(ge=1, le=MAX_CLIENTS)] = 1
    partition: Literal["shuffled", "consecutive"] = "shuffled"
    weights: tuple[str, ...] = ()  # patterns of the names of those to train; by default, all
    prediction: str | None = None  # the model's output; by default, its first
    train_split: str = "train"
    test_split: str = "test"

    def parts(self) -> Iterator[Listed]:
        for field in PARTS:
            value = getattr(self, field)
            for index, each in enumerate(value if isinstance(value, tuple) else [value]):
                path = (field, index) if isinstance(value, tuple) else (field,)
                if isinstance(each, Part):
                    yield Listed(field, (*path, "use"), each)
                elif each is not None:
                    yield Listed(field, path, Part(use=each))


def own_inputs(record: Runnable, given: tuple[str, ...]) -> list[Port]:
    """An optimizer's state, or what an adapter trains: the inputs besides those of its role."""
    return [port for port in record.inputs if port.name not in given]
