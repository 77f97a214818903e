"""Whatever a kernel declares or indexes, it sees nothing that an earlier one left behind."""

import numpy as np
import pytest

from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.schema.kernel_fields import Recipe, Scratch, Slot
from scellis.proofs.obligations import obligations
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts
from scellis.runtime.abi import Shader
from scellis.runtime.adapters import adapters, open_device
from scellis.runtime.kernels.launch import Launch

from support.authoring import refusal
from support.closures import closure_from
from support.running import elementwise_kernel, op, pin

COUNT, SECRET = 64, 0x5EC2E7
WORDS = {"dtype": ["u32"], "shape": ["N"]}
SHADER = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;
%s
@compute @workgroup_size(%s) fn main(%s) { for (var i = 0u; i < 64u; i++) { %s } }
"""
SCRATCH = "@group(0) @binding(2) var<storage, read_write> spare: array<u32>;"
SHARED = "var<workgroup> w: array<u32, 64>;"


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    ports = {"inputs": [{"name": "x", **WORDS}], "outputs": [{"name": "out", **WORDS}]}
    files = op("same", "out[n] = x[n]", taxonomy="webir.op.layout", tolerance={"class": "exact"},
               **ports)  # fmt: skip
    return closure_from(tmp_path_factory.mktemp("ops"), files).nodes[pin("same")].entity.record


@pytest.fixture
def seen(adapter, record):
    """The values in a kernel's output, after another has put a secret wherever it could."""
    gpu, binding = open_device(adapter), bind(record, {"x": TensorType("u32", (COUNT,))}, {})

    def run(value, declared, body, size="1", parameters="", groups=1):
        names = ["x", "out", "spare"][: 2 + (SCRATCH in declared)]
        recipe = Recipe(
            dispatch=(groups,),
            bindings=tuple(Slot(binding=at, buffer=name) for at, name in enumerate(names)),
            scratch=tuple(Scratch(name=name, dtype="u32", size=COUNT) for name in names[2:]),
        )
        shader = Shader(SHADER % (declared, size, parameters, body), recipe)
        given = {"x": gpu.upload(np.full(COUNT, value, np.uint32))}
        out = Launch(gpu, record, shader, binding).record(given)["out"]
        return set(gpu.download(out, np.uint32, COUNT).tolist())

    def seen(*kernel):
        spread = """for (var k = 0u; k < 32u; k++) { w[32u * i + k] = x[i]; }
            spare[i] = x[i]; workgroupBarrier(); out[i] = w[x[i] % 32u];"""
        declared = f"{SCRATCH} var<workgroup> w: array<u32, 2048>;"
        assert run(SECRET, declared, spread, groups=32) == {SECRET}
        return run(0, *kernel)

    return seen


@pytest.mark.parametrize(
    ("declared", "read"),
    [
        ("", "out[i]"),
        (SCRATCH, "spare[i]"),
        ("", "x[i + 64u] | x[-1 - i32(i)] | x[0x3fffffffu - i] | out[i + 64u]"),
        ("", "arrayLength(&x) - 64u + arrayLength(&out) - 64u"),
        ("var<private> w: array<u32, 32>;", "w[i]"),
        ("var<workgroup> w: array<u32, 2>;", "w[i + 2u]"),
        (SHARED, "w[i]"),
        ("var<workgroup,> w: array<atomic<u32>, (1 << 6),>;", "atomicLoad(&w[i])"),
        ("var<workgroup> w: vec4<u32>; var<workgroup> v: atomic<u32>;", "w.y | atomicLoad(&v)"),
        ("override N = 32; var<workgroup> w: array<u32, N * 2>;", "w[i]"),
        (f"{SHARED} fn far(i: u32) -> u32 {{ return w[i]; }}", "far(i)"),
        (
            """alias Row = array<Cell, 3>; var<workgroup> w: array<Row, 7>;
            struct Cell { a: atomic<i32>, m: array<mat2x2f, 2> }""",
            "u32(atomicLoad(&w[i % 7u][i % 3u].a)) | bitcast<u32>(w[i % 7u][i % 3u].m[1][1].y)",
        ),
    ],
)
def test_memory_that_a_kernel_has_not_written_holds_zeros(seen, declared, read):
    assert seen(declared, f"out[i] = {read};") == {0}


@pytest.mark.parametrize(
    ("size", "parameters", "more"),
    [
        ("3, 2, 2", "@builtin(global_invocation_id) id: vec3<u32>", ""),
        ("L", "@builtin(local_invocation_index) w2: u32,", "override L = 24;"),
        ("128", "own: In", "alias In = S; struct S { @builtin(local_invocation_index) at: u32 }"),
    ],
)
def test_every_form_of_entry_point_clears_all_of_it(seen, size, parameters, more):
    assert seen(SHARED + more, "out[i] = w[i];", size, parameters) == {0}


@pytest.mark.parametrize(
    "declared",
    [
        "\u200evar<workgroup> w: array<u32, 64>;",
        "var<workgroup> w\u0301: array<u32, 64>; var<private> w: array<u32, 64>;",
        f"{SHARED} fn workgroupBarrier() {{}}",
        f"{SHARED} fn scellis_zero(lane: u32) {{}}",
        "var<workgroup> w: array<u32, 100000>;",
    ],
)
def test_workgroup_memory_that_cannot_be_cleared_is_refused(seen, declared):
    (problem,) = refusal(seen, declared, "out[i] = w[i];")
    assert problem.code == "failed" and "workgroup" in problem.message


def test_a_kernel_whose_memory_is_too_large_by_an_opaque_size_does_nothing(seen):
    declared = "var<workgroup> w: array<u32, select(1, 100000, true)>;"
    assert seen(declared, "out[i] = 1u + w[i];") == {0}


def test_a_variable_that_is_larger_than_its_tensor_is_refused(adapter, record):
    gpu, binding = open_device(adapter), bind(record, {"x": TensorType("u32", (COUNT,))}, {})
    source = (SHADER % ("", 1, "", "out[i] = x[i + 64u];")).replace("<u32>", "<u32, 128>", 1)
    launch = Launch(gpu, record, Shader(source, Recipe(dispatch=(1,))), binding)
    out = launch.record({"x": gpu.upload(np.full(2 * COUNT, SECRET, np.uint32))})["out"]
    assert "refused a dispatch" in refusal(gpu.read, out, 4)[0].message


def test_opengl_runs_no_kernel_with_workgroup_memory(adapter, tmp_path):
    """There an index past the array's end reaches the rest of the worker's memory."""
    if not (profile := next((each for each in adapters() if each.backend == "opengl"), None)):
        pytest.skip("there is no OpenGL adapter")
    files = op("twice", "out = 2 * x", kernels={"forward": [{"id": "user/t/twice_f32"}]})
    files["twice_f32.wgsl"] = SHARED + elementwise_kernel("2.0 * x[i] + f32(w[i])")
    closure = closure_from(tmp_path, files)
    prover = Prover(profile, Receipts(tmp_path / "receipts"))
    due = [each for each in obligations(closure, [pin("twice")]) if "twice_f32" in str(each)]
    assert {each.outcome for each in prover.discharge(closure, due)} == {"skipped"}
    prover.close()
