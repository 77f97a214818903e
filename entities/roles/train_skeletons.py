"""What `scellis new` writes for each role of training."""

from scellis.entities.roles.table import Skeleton, short_name
from scellis.entities.schema.train_records import PARTS

_ANY, _ONE = '["..."]', "[]"
_PURE = "effects: []\n"


def _ports(side: str, **shapes: str) -> str:
    ports = (f"  - {{ name: {k}, dtype: [f32], shape: {v} }}\n" for k, v in shapes.items())
    return f"{side}:\n{''.join(ports)}"


def _attr(name: str, default: float) -> str:
    return f"attrs:\n  - {{ name: {name}, type: float, default: {default} }}\n"


_JUDGE = _ports("inputs", prediction=_ANY, target=_ANY) + _ports("outputs", out=_ONE)

LOSS = Skeleton(
    "The mean of a smooth absolute error",
    _JUDGE + _attr("delta", 1) + _PURE,
    """\
// One number for the batch. Its gradient follows from the ops that it calls.
const squared = ctx.tensor.square(ctx.tensor.sub(prediction, target));
const smooth = ctx.tensor.sqrt(ctx.tensor.add(squared, attrs.delta ** 2));
return ctx.tensor.sub(ctx.tensor.mean(smooth), attrs.delta);
""",
)

METRIC = Skeleton(
    "The largest absolute error",
    _JUDGE + _PURE,
    """\
// It sees the whole held-out split at once, and needs no gradient.
return ctx.tensor.max(ctx.tensor.abs(ctx.tensor.sub(prediction, target)));
""",
)

OPTIMIZER = Skeleton(
    "Adagrad, with shorter steps where the gradients have been large",
    "# Each input besides param, grad, lr and step is state: it starts as zeros, and comes back\n"
    "# as the output new_<name>.\n"
    + _ports("inputs", param=_ANY, grad=_ANY, lr=_ONE, step=_ONE, squares=_ANY)
    + _ports("outputs", new_param=_ANY, new_squares=_ANY)
    + _attr("eps", 1e-10)
    + _PURE,
    """\
const new_squares = ctx.tensor.add(squares, ctx.tensor.square(grad));
const direction = ctx.tensor.div(grad, ctx.tensor.add(ctx.tensor.sqrt(new_squares), attrs.eps));
return { new_param: ctx.tensor.sub(param, ctx.tensor.mul(direction, lr)), new_squares };
""",
)

SCHEDULER = Skeleton(
    "Lower the learning rate to 0 along a straight line",
    _ports("inputs", lr=_ONE, done=_ONE, total=_ONE) + _ports("outputs", out=_ONE) + _PURE,
    """\
// `done` counts the steps before this one, of `total`.
return ctx.read(lr) * (1 - ctx.read(done) / ctx.read(total));
""",
)

ADAPTER = Skeleton(
    "Train one gain for each column of a frozen matrix",
    "# Each input besides weight is trained. Start them so that the output equals the weight.\n"
    + _ports("inputs", weight="[M, N]", gain="[N]")
    + _ports("outputs", out="[M, N]")
    + "init: { gain: ones }\n"
    + _PURE,
    "return ctx.tensor.mul(weight, gain);\n",
)

AGGREGATION = Skeleton(
    "The mean of the clients' updates, each clipped first",
    _ports("inputs", updates="[C, N]", counts="[C]")
    + _ports("outputs", out="[N]")
    + _attr("limit", 1)
    + _PURE,
    """\
// A row is one client's change to one tensor in this round. `counts` has their numbers of examples.
return ctx.tensor.mean(ctx.tensor.clip(updates, -attrs.limit, attrs.limit), { axis: 0 });
""",
)


def _model_and_dataset(name: str) -> dict[str, bytes]:
    from scellis.entities.roles.skeletons import skeleton_files

    files: dict[str, bytes] = {}
    for part in ("model", "dataset"):
        files |= skeleton_files(PARTS[part], f"{short_name(name)}_{part}")
    return files


RECIPE = Skeleton(
    "Train a classifier",
    """\
# Run it with `scellis train $name`. A part is a reference, or { use, attrs }.
model: ${short}_model
dataset: ${short}_dataset
target: label
loss: cross_entropy
optimizer: { use: adamw, attrs: { weight_decay: 0 } }
scheduler: cosine_schedule
metrics: [accuracy]
aggregation: weighted_mean
lr: 0.15
epochs: 10
batch_size: 32
seed: 0
""",
    more=_model_and_dataset,
)
