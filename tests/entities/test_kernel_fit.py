"""The check holds a kernel's record against its WGSL, with no device."""

import pytest

from scellis.packs.gates_lockfile import check_lockfile

from support.authoring import FIXTURES, copy_of, edit, refusal
from support.closures import closure_of
from support.packing import Workshop
from support.running import elementwise_kernel

OPS = "ops.yaml"
# Each edit, then the file, a text on the line, and the words of the problem that it must give.
WRONG = [
    (OPS, "group: 2, binding: 5", "group: 1, binding: 5", OPS, "group: 1", "declares nothing at"),
    (OPS, "group: 2, binding: 5", "group: 1, binding: 5",
     "affine_f32.wgsl", "> source", "nothing is bound"),
    (OPS, "group: 2, binding: 5", "group: 2, binding: 0",
     OPS, "binding: 0, buffer: out }", "bound twice"),
    (OPS, "buffer: gain", "buffer: gains", OPS, "buffer: gains", "no input, output or scratch"),
    (OPS, "buffer: gain", "buffer: out", "affine_f32.wgsl", "> result", "twice, and may write"),
    (OPS, "binding: 0, buffer: out }\n", "binding: 0, buffer: x }\n",
     "affine_f32.wgsl", "> result", "must be <storage, read>"),
    (OPS, "binding: 0, uniform: N", "binding: 0, buffer: gain",
     "affine_f32.wgsl", "> columns", "must be <storage, read>"),
    (OPS, "binding: 0, uniform: N", "binding: 0, uniform: shift",
     OPS, "uniform: shift", "is a float"),
    (OPS, "binding: 0, uniform: N", "binding: 0, uniform: -1",
     OPS, "uniform: -1", "doesn't fit u32"),
    (OPS, "binding: 0, uniform: N", "binding: 0", OPS, "binding: 0 }", "`buffer` or `uniform`"),
    (OPS, "[batch, N, batch * N]", "[batch, N]", OPS, "extent", "declares 3 elements"),
    (OPS, "{ slope:", "{ slop:", OPS, "slop:", "no such field"),
    (OPS, "{ slope:", "{ slop:", OPS, "slop:", "`slope` has no value"),
    (OPS, "sqrt(N)", "sqrt(D)", OPS, "sqrt(D)", "'D' is neither"),
    (OPS, "entry: finish", "entry: final", OPS, "entry: final", "no `@compute fn final`"),
    (OPS, "name: partial, dtype: f32", "name: partial, dtype: u32",
     "row_sum_f32.wgsl", "> partial", "is u32"),
    (OPS, "name: partial", "name: x", OPS, "scratch:", "a name of its own"),
    (OPS, "{ TILE:", "{ TILES:", OPS, "TILES", "no such `override`"),
    (OPS, "{ TILE:", "{ TILES:", "transposed_f32.wgsl", "override", "has no value"),
    (OPS, "{ counts: 0 }", "{ counts: x }", OPS, "counts: x", "same `dtype` and `shape`"),
    (OPS, "{ counts: 0 }", "{ counts: 1 }", OPS, "counts: 1", "must be 0"),
    (OPS, "features: [subgroups]", "dtype: f32",
     "row_peak_subgroups.wgsl", "enable", "feature subgroups"),
    (OPS, '"N % 4 == 0"', '"D % 4 == 0"', OPS, "D % 4", "'D'"),
    (OPS, "{ id: user/abi/transposed_f32 }",
     "{ id: user/abi/transposed_f32 }\n      - id: user/abi/transposed_f32",
     OPS, "- id: user/abi/transposed_f32", "already listed"),
    ("step_f32.wgsl", "read_write", "read", OPS, "bindings: [", "no pass can write"),
    ("gated_vec4.wgsl", "gate: array<vec4f>", "gate: array<vec4u>",
     "gated_vec4.wgsl", "> gate", "holds u32"),
    ("gated_vec4.wgsl", "gate: array<vec4f>", "gate: array<vec3f>",
     "gated_vec4.wgsl", "> gate", "padding"),
    ("gated_vec4.wgsl", "p.N", "p.D", "gated_vec4.wgsl", "p.D", "no field `D`"),
    ("gated_vec4.wgsl", "@binding(3)", "@binding(4)",
     "gated_vec4.wgsl", "Params", "nothing is bound"),
    ("gated_vec4.wgsl", "var<uniform>", "var<storage>",
     "gated_vec4.wgsl", "Params", "must be <uniform>"),
    ("gated_vec4.wgsl", "size(64)", "size(0)", "gated_vec4.wgsl", "fn main", "no workgroup size"),
    ("gated_vec4.wgsl", "fn main", "fn run", "gated_vec4.wgsl", "> x", "no `@compute fn main`"),
]  # fmt: skip


@pytest.fixture
def folder(tmp_path):
    return copy_of(FIXTURES / "abi", tmp_path)


@pytest.mark.parametrize(("name", "old", "new", "file", "spot", "words"), WRONG)
def test_a_wrong_record_is_refused_with_its_line(folder, name, old, new, file, spot, words):
    edit(folder / "entities" / name, old, new)
    (problem,) = [each for each in refusal(closure_of, folder) if words in each.message]
    assert (problem.code, problem.file) == ("record", f"entities/{file}")
    assert spot in (folder / problem.file).read_text().splitlines()[problem.line - 1]


def test_all_kernels_are_reported_at_once(folder):
    edit(folder / "entities/gated_vec4.wgsl", "vec4f", "vec4i")
    edit(folder / "entities/row_sum_f32.wgsl", "p.batch", "p.rows")
    places = [(each.file, each.line) for each in refusal(closure_of, folder)]
    expected = [("entities/gated_vec4.wgsl", line) for line in (1, 2, 3)]
    assert sorted(places) == [*expected, ("entities/row_sum_f32.wgsl", 32)]


def test_an_override_is_held_against_the_op_that_it_implements(tmp_path):
    folder = copy_of(FIXTURES / "numerics", tmp_path)
    edit(folder / "entities/ops.yaml", "matmul\n  when: { dtype: f32 }", "matmul\n  when: {}")
    problems = refusal(closure_of, folder)
    assert [each.file for each in problems] == ["entities/tiled_matmul.wgsl"] * 3
    assert all("when: { dtype: f32 }" in each.hint for each in problems)


def test_the_lockfile_gate_holds_a_packs_kernel_against_its_op():
    shop = Workshop()
    source = elementwise_kernel("2 * x[i]").replace("x: array<f32>", "x: array<u32>")
    kernel = shop.entity("twice_f32", source, {}, taxonomy="webir.kernel")
    listed = {"forward": [{"id": kernel.record.name}]}
    op = shop.op("twice", {kernel.record.name: kernel}, kernels=listed)
    (problem,), _ = check_lockfile(shop.pack(op, kernel), {}.get)
    assert "twice_f32.wgsl:2" in problem.message and "holds u32" in problem.message


def test_a_local_with_the_name_of_an_unbound_variable_is_no_use_of_it(folder):
    kernel = folder / "entities/halved_vec4.wgsl"
    edit(kernel, "@compute", "@group(1) @binding(0) var<storage> half: array<f32>;\n@compute")
    edit(kernel, "out[id.x] = x[id.x] * 0.5", "let half = 0.5; out[id.x] = x[id.x] * half")
    assert "user/abi/halved_vec4@1" in closure_of(folder).nodes
