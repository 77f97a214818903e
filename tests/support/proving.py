"""Small ops with one listed kernel each, for tests of the proofs."""

import json

import pytest

from scellis.entities.calls.binding import TensorType, bind
from scellis.proofs.admission import Admitter
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts

from support.closures import closure_from

OP, KERNEL = "user/t/op@1", "user/t/fast@1"


def op_closure(
    folder, reference, kernel=None, *, inputs=None, out=("...",), dtype="f32", dispatch=None, **more
):
    """`inputs` maps names to shapes; `more` replaces fields of the record."""
    inputs = inputs or {"a": ["..."]}
    plain = all(list(shape) == ["..."] for shape in inputs.values())
    listed = {"id": "user/t/fast"} | ({"dispatch": dispatch} if dispatch else {})
    files = more.pop("beside", {}) | {more.pop("file", "op.ref"): reference}
    record = {
        "name": "user/t/op",
        "version": 1,
        "summary": "An op under test",
        "taxonomy": "webir.op.elementwise" if plain else "webir.op.reduction",
        "inputs": [{"name": name, "dtype": [dtype], "shape": inputs[name]} for name in inputs],
        "outputs": [{"name": "out", "dtype": [dtype], "shape": out}],
        "tolerance": {"class": "tight"},
        "determinism": {"prod": "deterministic"},
        "gradients": {"kind": "none", "reason": "Not under test"},
    }
    if kernel:
        record["kernels"] = {"forward": [listed]}
        files["fast.wgsl"] = _declarations(inputs, dtype) + kernel
    return closure_from(folder, files | {"op.yaml": json.dumps(record | more)})


def _declarations(inputs, dtype):
    slots = [f"var<storage, read> {name}: array<{dtype}>" for name in inputs]
    slots += [f"var<storage, read_write> out: array<{dtype}>", "var<uniform> p: Params"]
    lines = [f"@group(0) @binding({slot}) {text};\n" for slot, text in enumerate(slots)]
    return "enable f16;\n" * (dtype == "f16") + "".join(lines)


def each_output(body, guard="i >= p.outNumel"):
    """A kernel with one invocation, `i`, for each output element."""
    return (
        "@compute @workgroup_size(64)\n"
        "fn main(@builtin(global_invocation_id) gid: vec3<u32>) {\n"
        f"  let i = gid.x;\n  if ({guard}) {{ return; }}\n  {body}\n}}\n"
    )


def call_of(closure, attrs=None, **shapes):
    op = closure.nodes[OP].entity.record
    dtype = op.inputs[0].dtype[0]
    return bind(op, {name: TensorType(dtype, shape) for name, shape in shapes.items()}, attrs)


def refusal_of(prover, closure, shape, attrs=None):
    """Why the listed kernel may not run with `a` of this shape; None if it may."""
    return Admitter(prover).admit(closure, OP, KERNEL, call_of(closure, attrs, a=shape)).refusal


@pytest.fixture(scope="module")
def prover(adapter, tmp_path_factory):
    """One worker for a whole file, since starting a device is most of a small proof."""
    shared = Prover(adapter, Receipts(tmp_path_factory.mktemp("receipts")))
    yield shared
    shared.close()
