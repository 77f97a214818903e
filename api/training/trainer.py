"""`train`: a recipe at its pins, from the model's stored weights to new ones and their scores."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scellis.engine.pictures import picture_of
from scellis.engine.safetensors_format import encode_tensors
from scellis.engine.stored import StoredFiles
from scellis.entities.errors import ScellisError
from scellis.entities.schema.model_records import Dataset
from scellis.entities.schema.records import Mode
from scellis.entities.schema.train_records import MAX_CLIENTS, RECIPE, Recipe
from scellis.project.destinations import check_destination
from scellis.project.session import Session
from scellis.project.targets import Target, target_of
from scellis.running.loaded import Loaded, load
from scellis.running.selection import Engines
from scellis.runtime.values import DTYPE_OF
from scellis.training.files import encode_weights, write
from scellis.training.graphs import ROWS, Graphs, Parts, param_key, weight_key
from scellis.training.loop import Arrays, Loop
from scellis.training.stages import Stages, Values
from scellis.training.weights import chosen_weights, finite_weights, first_adapters

_VIEWER = "core/line_plot"


@dataclass(frozen=True)
class Trained:
    recipe: str
    device: str
    weights: Arrays = field(repr=False)  # all of the model's, with an adapter merged in
    adapter: Arrays = field(repr=False)  # what an adapter trained, as `<weight>.<input>`
    losses: list[float] = field(repr=False)  # of each step
    metrics: dict[str, float]  # on the held-out split, with its `loss`
    notes: list[str]
    files: list[Path] = field(default_factory=list)  # those that were written


def train(
    session: Session,
    ref: str,
    engines: Engines,
    mode: Mode,
    clients: int | None,
    output: Path | None,
    plot: Path | None,
) -> Trained:
    target = target_of(session, ref)
    recipe = _recipe_of(target)
    parts = Parts(recipe, target.closure)
    beside = output and output.parent / f"{output.stem}.adapter.safetensors"
    adapter_file = beside if recipe.adapter else None
    for path, suffix in (output, ".safetensors"), (adapter_file, ".safetensors"), (plot, ".svg"):
        if path:
            own = parts["model"].record.pin if path is output else None
            hint = None if path.suffix.lower() == suffix else f"end its name in {suffix}"
            check_destination(path, session.snapshot.folder, hint, makes_folders=True, trained=own)
    viewer = load(session, _VIEWER, engines, mode) if plot else None
    stages = Stages(session, target, engines, mode)
    count = recipe.clients if clients is None else clients
    trained, bfloats = _trained(recipe, parts, target, stages, count)
    about = {"recipe": recipe.pin, "digest": target.closure.nodes[recipe.pin].entity.digest}
    if output:
        trained.files.append(write(output, encode_weights(trained.weights, bfloats, about)))
    if adapter_file:
        trained.files.append(write(adapter_file, encode_tensors(trained.adapter, about)))
    elif beside and beside.exists():
        trained.notes.append(f"{beside} is not from this run, which trained no adapter")
    if viewer and plot:
        trained.files.append(write(plot, _plotted(viewer, trained)))
    return trained


def _recipe_of(target: Target) -> Recipe:
    record = target.closure.nodes[target.pin].entity.record
    if not isinstance(record, Recipe):
        message = f"{record.pin} is a {record.taxonomy}, not a {RECIPE}"
        raise ScellisError.of("input", message, "`scellis new recipe NAME` writes one")
    return record


def _trained(
    recipe: Recipe, parts: Parts, target: Target, stages: Stages, clients: int
) -> tuple[Trained, list[str]]:
    """With the names of the BF16 tensors that it copied."""
    files = StoredFiles()
    examples, held_out = (
        _examples(files, target, parts["dataset"].record.pin, split)
        for split in (recipe.train_split, recipe.test_split)
    )
    _check_clients(recipe, clients, examples)
    stored = files.weights(target.closure, parts["model"].record.pin)
    shapes = {name: tuple(each.shape) for name, each in stored.items() if each.dtype == "f32"}
    adapter, random = parts.get("adapter"), np.random.default_rng(recipe.seed)
    chosen = {name: stored[name].array() for name in chosen_weights(recipe, shapes, adapter)}
    base = finite_weights(recipe, chosen)
    graphs = Graphs(recipe, parts, list(base))
    frozen = stages.hold({weight_key(name): base[name] for name in base if adapter})

    first = first_adapters(adapter, base, random) if adapter else base
    loop = Loop(graphs, stages, first, frozen, random)
    params = loop.run(examples, clients)

    held = frozen | stages.hold({param_key(name): each for name, each in params.items()})
    metrics = _scores(graphs, stages, held, held_out)
    stepped = {name: params[name] for name in loop.stepped}
    changed = stages.running(graphs.merged())(held) if adapter else stepped
    weights = {x: changed[x] if x in changed else stored[x].unconverted() for x in stored}
    bfloats = [x for x in stored if x not in changed and stored[x].entry.encoding == "BF16"]
    notes = [f"{x!r:.80} holds NaN or an infinity, and is frozen" for x in chosen if x not in base]
    if halves := [x for x in stored if stored[x].dtype == "f16" and not recipe.weights]:
        notes.append(f"only f32 weights train, so {', '.join(halves):.200} stayed frozen")
    adapted, notes = params if adapter else {}, [*notes, *stages.notes]
    trained = Trained(recipe.pin, stages.device, weights, adapted, loop.losses, metrics, notes)
    return trained, bfloats


def _examples(files: StoredFiles, target: Target, pin: str, split: str) -> int:
    dataset = target.closure.nodes[pin].entity.record
    assert isinstance(dataset, Dataset)
    if split not in dataset.splits:
        return 0
    shards, *_ = files.columns(target.closure, pin, split).values()
    return sum(shard.shape[0] for shard in shards)


def _check_clients(recipe: Recipe, clients: int, examples: int) -> None:
    if not isinstance(clients, int) or clients < 1:
        raise ScellisError.of("input", f"`clients` is an integer from 1, not {clients!r:.60}")
    if clients > MAX_CLIENTS:
        raise ScellisError.of("limit", f"at most {MAX_CLIENTS:,} clients can be simulated")
    if clients > 1 and recipe.aggregation is None:
        message = f"{recipe.pin} names no way to combine the updates of {clients} clients"
        raise ScellisError.of("input", message, "add `aggregation: weighted_mean` to it")
    if examples < clients:
        message = f"the split {recipe.train_split!r:.60} has {examples} examples"
        raise ScellisError.of("input", f"{message}, and {clients} client(s) need one each")


def _scores(graphs: Graphs, stages: Stages, held: Values, examples: int) -> dict[str, float]:
    """A metric sees the whole split at once, so it needn't be a mean over examples."""
    if not examples:
        return {}
    predict, size = stages.running(graphs.predictions()), graphs.recipe.batch_size
    rows = np.arange(examples, dtype=np.int32)
    batches = [predict(held | {ROWS: rows[at : at + size]}) for at in range(0, examples, size)]
    try:
        whole = {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}
    except ValueError:
        message = f"the predictions of {graphs.recipe.pin} need one row for each example"
        raise ScellisError.of("input", message, "name such an output in `prediction`") from None
    judge = graphs.scores({name: DTYPE_OF[each.dtype] for name, each in whole.items()})
    return {name: float(score) for name, score in stages.running(judge)(whole).items()}


def _plotted(viewer: Loaded, trained: Trained) -> bytes:
    labels = {"title": trained.recipe, "x_label": "step", "y_label": "loss"}
    drawn = viewer.execute({"y": np.array(trained.losses, np.float32)}, labels)
    return picture_of(drawn.outputs).data
