"""The checked signatures of what takes part in training."""

from collections.abc import Collection, Iterator

from scellis.entities.grammar.parameters import symbols_in
from scellis.entities.roles import train_skeletons as skeletons
from scellis.entities.roles.recipe_checks import recipe_faults, recipe_link_faults
from scellis.entities.roles.table import Role
from scellis.entities.schema.records import Block
from scellis.entities.schema.signature import BATCH
from scellis.entities.schema.struct import Fault
from scellis.entities.schema.train_records import (
    ADAPTED,
    AGGREGATED,
    JUDGED,
    NEW,
    PARTS,
    RECIPE,
    SCHEDULED,
    STEPPED,
    Adapter,
    Recipe,
    own_inputs,
)

_SCALARS = {*SCHEDULED, "step"}
_RANKS = {"updates": 2, "counts": 1}


def _role(block: Block) -> str:
    name = block.taxonomy.rpartition(".")[2]
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def _presence_faults(block: Block, side: str, needed: Collection[str]) -> Iterator[Fault]:
    ports = getattr(block, side)
    for name in needed:
        if name not in {port.name for port in ports}:
            message = f"{_role(block)} needs the {side[:-1]} {name!r}"
            yield Fault((side,), message, f"its {side} are: {', '.join(needed)}")
    for index, port in enumerate(ports):
        if not port.is_tensor:
            message = f"{port.name!r} of {_role(block)} must be a tensor"
            yield Fault((side, index), message, "give it `dtype` and `shape`, or make it an attr")


def _excess_faults(block: Block, side: str, allowed: Collection[str]) -> Iterator[Fault]:
    for index, port in enumerate(getattr(block, side)):
        if port.name not in allowed:
            message = f"{_role(block)} has no {side[:-1]} {port.name!r}"
            yield Fault((side, index, "name"), message, f"its {side} are: {', '.join(allowed)}")


def _exact_faults(block: Block, side: str, names: Collection[str]) -> Iterator[Fault]:
    yield from _presence_faults(block, side, names)
    yield from _excess_faults(block, side, names)


def _f32_faults(block: Block, side: str, names: Collection[str]) -> Iterator[Fault]:
    for index, port in enumerate(getattr(block, side)):
        if port.name in names and port.is_tensor and "f32" not in port.dtypes:
            message = f"{port.name!r} of {_role(block)} must list f32, in which training runs"
            yield Fault((side, index, "dtype"), message)


def _given_faults(block: Block, names: Collection[str]) -> Iterator[Fault]:
    """Of the inputs that the trainer makes."""
    yield from _presence_faults(block, "inputs", names)
    yield from _f32_faults(block, "inputs", names)
    for index, port in enumerate(block.inputs):
        if port.name in names and port.is_tensor and not (port.batched or port.lists):
            rank = 0 if port.name in _SCALARS else _RANKS.get(port.name, len(port.dims))
            if len(port.dims) != rank:
                message = f"{port.name!r} of {_role(block)} has {rank} dimension(s)"
                yield Fault(("inputs", index, "shape"), f"{message}, not {len(port.dims)}")


def _result_faults(block: Block, rank: int | None) -> Iterator[Fault]:
    """One output, under any name."""
    first = block.outputs[0]
    yield from _exact_faults(block, "outputs", [first.name])
    yield from _f32_faults(block, "outputs", [first.name])
    if first.is_tensor and rank is not None and len(first.shape or ()) != rank:
        what = ("one number", "write `shape: []`") if rank == 0 else ("a vector", "write [N]")
        message = f"the output {first.name!r} of {_role(block)} must be {what[0]}"
        yield Fault(("outputs", 0, "shape"), message, what[1])


def _own_faults(block: Block, given: tuple[str, ...]) -> Iterator[Fault]:
    """The trainer creates these tensors, so it must be able to work out their shapes."""
    leads = [port for port in block.inputs if port.name == given[0]]
    known = {*symbols_in(block, leads), *(BATCH for port in leads if port.batched)}
    for index, port in enumerate(block.inputs):
        used = [*symbols_in(block, [port]), *[BATCH] * port.batched]
        if leads and port.name not in given and (free := [x for x in used if x not in known]):
            message = f"the shape of {port.name!r} has {free[0]}, which {given[0]!r} doesn't give"
            yield Fault(("inputs", index, "shape"), message, "use its symbols, attrs and numbers")


def _judge_faults(block: Block) -> Iterator[Fault]:
    yield from _exact_faults(block, "inputs", JUDGED)
    yield from _result_faults(block, 0)


def _scheduler_faults(block: Block) -> Iterator[Fault]:
    yield from _given_faults(block, SCHEDULED)
    yield from _excess_faults(block, "inputs", SCHEDULED)
    yield from _result_faults(block, 0)


def _aggregation_faults(block: Block) -> Iterator[Fault]:
    yield from _given_faults(block, AGGREGATED)
    yield from _excess_faults(block, "inputs", AGGREGATED)
    yield from _result_faults(block, 1)


def _optimizer_faults(block: Block) -> Iterator[Fault]:
    yield from _given_faults(block, STEPPED)
    yield from _own_faults(block, STEPPED)
    renewed = [STEPPED[0], *(port.name for port in own_inputs(block, STEPPED))]
    yield from _exact_faults(block, "outputs", [NEW + name for name in renewed])
    inputs = {NEW + port.name: port for port in block.inputs if port.name in renewed}
    for index, port in enumerate(block.outputs):
        if (old := inputs.get(port.name)) and (old.dtypes, old.shape) != (port.dtypes, port.shape):
            message = f"{port.name!r} must have the dtype and shape of the input {old.name!r}"
            yield Fault(("outputs", index), message, "it takes that one's place in the next step")


def _adapter_faults(adapter: Adapter) -> Iterator[Fault]:
    trained = [port.name for port in own_inputs(adapter, ADAPTED)]
    yield from _given_faults(adapter, ADAPTED)
    yield from _f32_faults(adapter, "inputs", trained)
    yield from _own_faults(adapter, ADAPTED)
    yield from _result_faults(adapter, None)
    if not trained:
        yield Fault(("inputs",), "an adapter needs an input to train, besides 'weight'")
    for name in trained:
        if name not in adapter.init:
            yield Fault(("init",), f"doesn't say how {name!r} starts", f"add `{name}: zeros`")
    for name in adapter.init:
        if name not in trained:
            yield Fault(("init", name), "is not an input that the adapter trains", "remove it")


ROLES = {
    PARTS["loss"]: Role(skeletons.LOSS, _judge_faults),
    PARTS["metrics"]: Role(skeletons.METRIC, _judge_faults),
    PARTS["optimizer"]: Role(skeletons.OPTIMIZER, _optimizer_faults),
    PARTS["scheduler"]: Role(skeletons.SCHEDULER, _scheduler_faults),
    PARTS["adapter"]: Role(skeletons.ADAPTER, _adapter_faults, Adapter),
    PARTS["aggregation"]: Role(skeletons.AGGREGATION, _aggregation_faults),
    RECIPE: Role(
        skeletons.RECIPE,
        recipe_faults,
        Recipe,
        references=lambda recipe: [(each.path, each.part.use) for each in recipe.parts()],
        link_faults=recipe_link_faults,
    ),
}
