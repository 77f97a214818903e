"""The tree reduction that is generated for an associative reducer.

One invocation folds a short row. A workgroup shares a long one: each invocation folds a part, and
neighbours then merge pairwise. No part is empty, so the identity is never needed as padding, and
`combine` need not be defined for two of them (log-add-exp is not).
"""

from collections.abc import Iterable
from string import Template

from scellis.entities.grammar.formula import KINDS
from scellis.entities.kernels.default_abi import STORED_AS
from scellis.entities.schema.kernel_fields import Recipe
from scellis.entities.schema.signature import DType
from scellis.runtime.wgsl.dispatch import BLOCK, WORKGROUP
from scellis.runtime.wgsl.functions import TYPES

LONG_ROW = 1024  # Well inside the base envelope, so that every proof takes both ways.

_GROUPS = f"where(N > {LONG_ROW}, batch, (batch + {WORKGROUP - 1}) / {WORKGROUP})"
_LAYERS = f"(({_GROUPS} - 1) / 65535 + 1)"  # One dimension of a dispatch holds no more.
TREE_RECIPE = Recipe(dispatch=(f"({_GROUPS} - 1) / {_LAYERS} + 1", _LAYERS))

_KERNEL = Template("""\
var<workgroup> partials: array<$kind, $lanes>;
fn combine(a: $kind, b: $kind) -> $kind {
$combine
}
fn fold_block(first: u32, step: u32, count: u32) -> $kind {
var part = $kind(t0[first]);
for (var i = 1u; i < count; i++) { part = combine(part, $kind(t0[first + i * step])); }
return part;
}
fn fold(first: u32, step: u32, count: u32) -> $kind {
var total = fold_block(first, step, min(count, $block));
for (var i = $block; i < count; i += $block) {
total = combine(total, fold_block(first + i * step, step, min(count - i, $block)));
}
return total;
}
@compute @workgroup_size($lanes)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>,
        @builtin(local_invocation_index) thread: u32) {
let workgroup = id.y * groups.x + id.x;
if (p.N <= $long_row) {
let row = workgroup * $lanes + thread;
if (row < p.batch) { t1[row] = $stored(fold(row * p.N, 1u, p.N)); }
} else {
let start = min(workgroup, p.batch - 1u) * p.N;
let count = p.N / $lanes + u32(thread < p.N % $lanes);
partials[thread] = fold(start + $part, count);
for (var gap = 1u; gap < $lanes; gap *= 2u) {
workgroupBarrier();
if (thread % (2u * gap) == 0u) {
partials[thread] = combine(partials[thread], partials[thread + gap]);
}
}
if (thread == 0u && workgroup < p.batch) { t1[workgroup] = $stored(partials[0]); }
}
}""")

# Where an invocation's part starts, and its step. Interleaved parts read memory faster.
_INTERLEAVED = f"thread, {WORKGROUP}u"
_IN_ORDER = f"thread * (p.N / {WORKGROUP}u) + min(thread, p.N % {WORKGROUP}u), 1u"


def tree(combine: Iterable[str], dtype: DType, *, commutative: bool) -> list[str]:
    """The lines that reduce the rows of `t0` into `t1`. `combine` is that function's body."""
    return _KERNEL.substitute(
        combine="\n".join(combine),
        kind=TYPES[KINDS[dtype]],
        stored=STORED_AS[dtype],
        part=_INTERLEAVED if commutative else _IN_ORDER,
        lanes=f"{WORKGROUP}u",
        block=f"{BLOCK}u",
        long_row=f"{LONG_ROW}u",
    ).splitlines()
