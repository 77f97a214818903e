"""For each taxonomy, a small entity that works as it is and shows that kind's idioms."""

from string import Template

from scellis.entities.entity import SOURCE_SUFFIXES
from scellis.entities.names import stem_of
from scellis.entities.roles.table import TAXONOMIES, Skeleton, role_of, short_name
from scellis.entities.schema.records import GRADIENT, KERNEL, PLAIN_TAXONOMIES, REDUCER, Block

SHORT_TAXONOMIES = {name.rpartition(".")[2]: name for name in TAXONOMIES}


def _ports(inputs: dict[str, str], output: str) -> str:
    def port(name: str, shape: str) -> str:
        return f'  - {{ name: {name}, dtype: [f32], shape: ["..."{shape and ", "}{shape}] }}\n'

    return f"inputs:\n{''.join(map(port, inputs, inputs.values()))}outputs:\n{port('out', output)}"


def _numerics(tolerance: str, determinism: str, gradients: str) -> str:
    modes = "".join(f"  {mode}: {determinism}\n" for mode in ("debug", "prod", "fast"))
    return f"tolerance: {{ class: {tolerance} }}\ndeterminism:\n{modes}{gradients}\n"


_NO_GRADIENT = """\
# For a gradient, write a composite from the inputs and grad_out: { kind: graph, block: ITS_ID }
gradients: { kind: none, reason: No backward block is written yet }"""
_SUMMING = _numerics("standard", "deterministic_within_tolerance", _NO_GRADIENT)
_DERIVED = """\
# The prime is the derivative of the reference, so the rule follows your edits.
gradients: { kind: elementwise, vjp_rule: "grad_out * $stem'(x)" }"""
_ALONG_AXIS = "{ name: N, axis: axis }"
_AXIS = "attrs:\n  - { name: axis, type: int, default: -1 }\n"
_GAIN = "attrs:\n  - { name: gain, type: float, default: 1 }\n"

_SKELETONS = {
    "webir.op.elementwise": Skeleton(
        "Squash each value into (-1, 1)",
        _ports({"x": ""}, "") + _numerics("standard", "deterministic", _DERIVED),
        "# Kernels are proven against this. While the record lists none, one is generated.\n"
        "out = x / (1 + abs(x))\n",
    ),
    "webir.op.reduction": Skeleton(
        "The sum of squares along an axis",
        _ports({"x": _ALONG_AXIS}, "{ axis: axis, keep: keepdims }")
        + _AXIS
        + "  - { name: keepdims, type: bool, default: false }\n"
        + _SUMMING,
        "# The chosen axis comes last here, and k runs over it.\n"
        "out[...] = sum[k](square(x[..., k]))\n",
    ),
    "webir.op.normalization": Skeleton(
        "Scale to a root mean square of 1 along an axis",
        _ports({"x": _ALONG_AXIS}, _ALONG_AXIS)
        + _AXIS
        + "  - { name: eps, type: float, default: 1e-6 }\n"
        + _SUMMING,
        "# A reduction runs once for all the elements that share it.\n"
        "let scale = rsqrt(sum[k](square(x[..., k])) / N + eps)\n"
        "out[..., n] = x[..., n] * scale\n",
    ),
    "webir.op.scan": Skeleton(
        "The running sum along an axis",
        _ports({"x": _ALONG_AXIS}, _ALONG_AXIS) + _AXIS + _SUMMING,
        "# An index is a value too, so `where` can choose the elements up to n.\n"
        "out[..., n] = sum[k](where(k <= n, x[..., k], 0))\n",
    ),
    "webir.op.contraction": Skeleton(
        "The product of a matrix and a vector",
        _ports({"a": "M, K", "x": "K"}, "M") + _SUMMING,
        "# k runs over K, which both inputs share. Leading dimensions broadcast.\n"
        "out[..., m] = sum[k](a[..., m, k] * x[..., k])\n",
    ),
    "webir.op.stencil": Skeleton(
        "Smooth each row with the weights 1/4, 1/2, 1/4",
        _ports({"x": "N"}, "N") + _SUMMING,
        "# The edges repeat the first and the last element.\n"
        "let left = x[..., max(n - 1, 0)]\n"
        "let right = x[..., min(n + 1, N - 1)]\n"
        "out[..., n] = 0.25 * left + 0.5 * x[..., n] + 0.25 * right\n",
    ),
    "webir.op.layout": Skeleton(
        "Reverse the order along an axis",
        _ports({"x": _ALONG_AXIS}, _ALONG_AXIS)
        + _AXIS
        + _numerics("exact", "deterministic", _NO_GRADIENT),
        "# A layout op only moves values, so its kernels must match exactly.\n"
        "out[..., n] = x[..., N - 1 - n]\n",
    ),
    KERNEL: Skeleton(
        "Negate each value",
        "# Once proven, it stands in for this op in this workspace. Name yours here, or drop\n"
        "# both fields and list the kernel under an op's `kernels.forward`.\n"
        "implements: core/neg\n"
        "when: { dtype: f32 }\n",
        """\
// The op's inputs, its outputs, then Params, which has outNumel, batch, the symbols and the attrs.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < p.outNumel {
        out[id.x] = -x[id.x];
    }
}
""",
    ),
    "webir.block.function": Skeleton(
        "Centre each row on its mean, and scale it",
        _ports({"x": "N"}, "N") + _GAIN + "effects: []\n",
        """\
// Inputs are variables. ctx.tensor.NAME calls core, and ctx.call("user/OWNER/NAME", x) any entity.
// `scellis lock` finds the dependencies in these calls.
const mean = ctx.tensor.mean(x, { axis: -1, keepdims: true });
return ctx.tensor.mul(ctx.tensor.sub(x, mean), attrs.gain);
""",
    ),
    "webir.block.composite": Skeleton(
        "Scale each row, and turn it into probabilities",
        _ports({"x": "N"}, "N")
        + _GAIN
        + """\
effects: []
# A node takes inputs, earlier nodes, numbers and $attrs. An output is the node of its name.
graph:
  - { id: scaled, call: mul, inputs: [x, $gain] }
  - { id: out, call: softmax, inputs: [scaled], attrs: { axis: -1 } }
""",
    ),
    GRADIENT: Skeleton(
        "The gradient of softsign",
        """\
# It serves an op that has no gradient of its own: name yours, or anyone's.
implements: ${short}_op
vjp_rule: "grad_out / square(1 + abs(x))"
""",
    ),
    REDUCER: Skeleton(
        "The largest value",
        """\
# Call it like a reduction: ctx.call("user/OWNER/$stem", x, { axis: -1 }).
combine: "max(a, b)"
identity: -.inf
dtype: f32
# They are tested before any use. Without `commutative`, the order of elements is kept.
laws: [associative, commutative]
""",
    ),
}


_WITHOUT_GRADIENT = _SKELETONS["webir.op.elementwise"]._replace(
    fields=_ports({"x": ""}, "") + _numerics("standard", "deterministic", _NO_GRADIENT)
)


def skeleton(taxonomy: str, name: str) -> dict[str, str]:
    """The text of each file by its name, the record last. A gradient brings an op to serve."""
    role = role_of(taxonomy)
    files = _files(taxonomy, name, role.skeleton if role else _SKELETONS[taxonomy])
    if taxonomy == GRADIENT:
        return _files("webir.op.elementwise", f"{short_name(name)}_op", _WITHOUT_GRADIENT) | files
    return files


def skeleton_files(taxonomy: str, name: str) -> dict[str, bytes]:
    """All that `new` writes: the text, after a role's further files."""
    role = role_of(taxonomy)
    more = dict(role.skeleton.more(name)) if role else {}
    return more | {file: text.encode() for file, text in skeleton(taxonomy, name).items()}


def _files(taxonomy: str, name: str, parts: Skeleton) -> dict[str, str]:
    summary, fields, source, _ = parts
    stem = stem_of(name)
    head = f"name: {name}\nversion: 1\nsummary: {summary}\ntaxonomy: {taxonomy}\n"
    suffix = SOURCE_SUFFIXES.get(PLAIN_TAXONOMIES.get(taxonomy, Block), ".js")
    record = head + Template(fields).safe_substitute(stem=stem, name=name, short=short_name(name))
    return ({stem + suffix: source} if source else {}) | {f"{stem}.yaml": record}
