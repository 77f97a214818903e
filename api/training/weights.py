"""What a recipe trains, and what those tensors and the optimizer's state start as."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from scellis.entities.calls.binding import bind
from scellis.entities.calls.matching import Matcher, TensorType
from scellis.entities.calls.views import Shape
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Runnable
from scellis.entities.schema.train_records import (
    ADAPTED,
    STEPPED,
    Adapter,
    Init,
    Recipe,
    own_inputs,
)
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.tensors import Array

_BUFFERS = {"running_mean", "running_var", "moving_mean", "moving_variance", "inv_freq"}


class Chosen(NamedTuple):
    """A part of a recipe, at its pin."""

    ref: str
    record: Runnable
    attrs: Mapping[str, Any]


def is_buffer(name: str) -> bool:
    """A file doesn't tell a parameter from a statistic or a table, but these names do."""
    return name.rpartition(".")[2] in _BUFFERS


def chosen_weights(
    recipe: Recipe, shapes: Mapping[str, Shape], adapter: Chosen | None
) -> list[str]:
    """Of the model's f32 weights, those to train or to adapt."""
    names = sorted(shapes)
    hint = f"its f32 weights are: {', '.join(names) or 'none':.300}"
    for pattern in recipe.weights:
        if not any(fnmatchcase(name, pattern) for name in names):
            message = f"{pattern!r:.60} in `weights` of {recipe.pin} matches no weight of its model"
            raise ScellisError.of("input", message, hint)
    if recipe.weights:
        return [name for name in names if any(fnmatchcase(name, x) for x in recipe.weights)]
    names = [name for name in names if not is_buffer(name)]
    if found := [name for name in names if not adapter or _fits(adapter, shapes[name])]:
        return found
    what = f"that {adapter.record.pin} takes" if adapter else "to train"
    raise ScellisError.of("input", f"the model of {recipe.pin} has no weight {what}", hint)


def finite_weights(recipe: Recipe, weights: Mapping[str, Array]) -> dict[str, Array]:
    """A step would turn an infinity, as in a mask, into NaN. So such a tensor stays frozen."""
    finite = {name: each for name, each in weights.items() if np.isfinite(each).all()}
    if len(finite) < len(weights) and (recipe.weights or not finite):
        name = min(weights.keys() - finite.keys())
        message = f"{name!r:.80} holds NaN or an infinity, so {recipe.pin} can't train it"
        raise ScellisError.of("input", message, "leave it out of `weights`")
    return finite


def adapter_key(weight: str, port: str) -> str:
    return f"{weight}.{port}"


def first_adapters(
    adapter: Chosen, weights: Mapping[str, Array], random: np.random.Generator
) -> dict[str, Array]:
    assert isinstance(adapter.record, Adapter)
    return {
        adapter_key(name, port): _drawn(adapter.record.init[port], each.shape, random)
        for name, weight in weights.items()
        for port, each in _own_types(adapter, ADAPTED, weight.shape, name).items()
    }


def first_state(optimizer: Chosen, params: Mapping[str, Array]) -> dict[tuple[str, str], Array]:
    """By the parameter's name and the port's."""
    return {
        (name, port): np.zeros(each.shape, NUMPY_DTYPES[each.dtype])
        for name, param in params.items()
        for port, each in _own_types(optimizer, STEPPED, param.shape, name).items()
    }


def _fits(adapter: Chosen, shape: Shape) -> bool:
    try:
        _own_types(adapter, ADAPTED, shape, "")
    except ScellisError:
        return False
    return True


def _own_types(
    part: Chosen, given: tuple[str, ...], shape: Shape, name: str
) -> dict[str, TensorType]:
    """The types of a part's own inputs, where the first of its role's has this shape."""
    lead = next(port for port in part.record.inputs if port.name == given[0])
    alone, tensor = replace(part.record, inputs=(lead,)), TensorType("f32", shape)
    try:
        matcher = Matcher(alone, bind(alone, {lead.name: tensor}, part.attrs).attrs)
        matcher.match([(lead, tensor)], "input")
        ports = own_inputs(part.record, given)
        views = {port.name: matcher.output(port, _dtype(port.dtype or ())) for port in ports}
    except ScellisError as error:
        problems = (replace(x, message=f"for {name!r:.80}: {x.message}") for x in error.problems)
        raise ScellisError(*problems) from None
    return {port: TensorType(view.dtype, view.shape) for port, view in views.items()}


def _dtype(listed: Iterable[Any]) -> Any:
    return max(listed, key=lambda dtype: dtype == "f32")


def _drawn(init: Init, shape: Shape, random: np.random.Generator) -> Array:
    scale = 1 / sqrt(max(shape[0], 1)) if shape else 1
    if init == "uniform":
        return random.uniform(-scale, scale, shape).astype(np.float32)
    if init == "normal":
        return random.normal(0, scale, shape).astype(np.float32)
    return np.full(shape, init == "ones", np.float32)
