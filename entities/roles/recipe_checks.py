"""The authoring check of a training recipe: alone, and against the entities that it pins."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import UNSET

from scellis.entities.names import ref_faults
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.model_records import Dataset
from scellis.entities.schema.records import Record, Runnable
from scellis.entities.schema.struct import Fault
from scellis.entities.schema.train_records import PARTS, Listed, Recipe


def recipe_faults(recipe: Recipe) -> Iterator[Fault]:
    for listed in recipe.parts():
        yield from ref_faults(listed.part.use, listed.path)
    if recipe.clients > 1 and recipe.aggregation is None:
        yield Fault(("clients",), "needs a way to combine their updates", "add `aggregation`")


def recipe_link_faults(recipe: Recipe, used: Mapping[str, Record]) -> Iterator[Fault]:
    found: dict[str, Any] = {}
    for listed in recipe.parts():
        record, wanted = used[listed.part.use], PARTS[listed.field]
        if record.taxonomy == wanted and isinstance(record, Runnable):
            found[listed.field] = record
            yield from _attr_faults(listed, record)
        else:
            yield Fault(listed.path, f"{record.pin} is a {record.taxonomy}, not a {wanted}")
    if "model" in found and "dataset" in found:
        yield from _data_faults(recipe, found["model"], found["dataset"])


def _attr_faults(listed: Listed, record: Runnable) -> Iterator[Fault]:
    attrs, given = {attr.name: attr for attr in record.attrs}, listed.part.attrs
    for name, value in given.items():
        path = (*listed.path[:-1], "attrs", name)
        if name not in attrs:
            hint = nearest(name, attrs) or f"its attrs are: {', '.join(attrs) or 'none'}"
            yield Fault(path, f"{record.pin} has no such attr", hint)
        elif fault := attrs[name].fault(value):
            yield Fault(path, fault)
    for name, attr in attrs.items():
        if attr.default is UNSET and name not in given:
            hint = f"write {{ use: {listed.part.use}, attrs: {{ {name}: VALUE }} }}"
            yield Fault(listed.path, f"{record.pin} needs the attr {name!r}", hint)


def _data_faults(recipe: Recipe, model: Runnable, dataset: Dataset) -> Iterator[Fault]:
    columns = [port.name for port in dataset.outputs]
    listing = f"its columns are: {', '.join(columns)}"
    if recipe.target not in columns:
        yield Fault(("target",), f"{dataset.pin} has no column {recipe.target!r:.60}", listing)
    for port in model.inputs:
        if not port.optional and port.name not in columns:
            message = f"{dataset.pin} has no column for the input {port.name!r} of {model.pin}"
            yield Fault(("dataset",), message, listing)
    outputs = [port.name for port in model.outputs if port.is_tensor]
    if (name := recipe.prediction or model.outputs[0].name) not in outputs:
        message = f"{model.pin} has no tensor output {name!r:.60}"
        yield Fault(("prediction",), message, f"choose from: {', '.join(outputs)}")
    splits = {"train_split": recipe.train_split}
    if recipe.metrics or recipe.test_split != "test":
        splits["test_split"] = recipe.test_split
    for field, split in splits.items():
        if split not in dataset.splits:
            message = f"{dataset.pin} has no split {split!r:.60}"
            yield Fault((field,), message, f"choose from: {', '.join(dataset.splits)}")
