"""What `check` says of a kernel's usual mistakes, and the usual forms that it must take."""

import pytest

import scellis
from scellis.entities.calls.size_faults import launch_size_faults
from scellis.entities.checks.kernels import check_kernel
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.sizes import parse_size
from scellis.entities.wgsl.constants import Constants, Unreadable, workgroup_size
from scellis.entities.wgsl.module import module_of
from scellis.runtime.gpu import Program
from scellis.runtime.webgpu.workgroups import zeroing

from support.authoring import FIXTURES, copy_of, edit, refusal
from support.ops import make_op

ENTRY = """const k = 1u; var<workgroup> w: u32;
@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) g: vec3u) {
%s
}"""


def size_of(constants, size):
    found = module_of(f"{constants} @workgroup_size({size}) fn main() {{}}").declarations
    return workgroup_size(found["main"], Constants(found))


def test_check_holds_an_own_kernel_to_its_op_with_no_lock(tmp_path):
    folder = copy_of(FIXTURES / "abi", tmp_path)
    (folder / "scellis.lock").unlink(missing_ok=True)
    workspace = scellis.Workspace(folder, offline=True)
    assert workspace.check()
    edit(folder / "entities" / "gated_vec4.wgsl", "p.N", "p.D")
    edit(folder / "entities" / "ops.yaml", "entry: finish", "entry: final")
    found = refusal(workspace.check)
    assert len(found) == 2 and set(found) == set(refusal(workspace.lock))


@pytest.mark.parametrize(
    "body",
    [
        "if t < 8u { w = 1u;\nworkgroupBarrier(); }",
        "let i = g.x * 64u + u32(t); if (i >= 9u) { return; }\nstorageBarrier();",
        "loop { switch t { default {\nworkgroupBarrier(); } } break; }",
    ],
)
def test_a_barrier_that_only_some_invocations_reach_is_refused(body):
    (problem,) = refusal(check_kernel, ENTRY % body, "k.wgsl")
    assert problem.line == 5 and "branch at line 4" in problem.message


@pytest.mark.parametrize(
    "body",
    [
        "if t < 8u { w = 1u; } workgroupBarrier(); if t > 0u { return; }",
        "if g.x > 9u { return; } workgroupBarrier();",
        "if g.x > 0u { if t > 0u { return; } } else { workgroupBarrier(); }",
        "{ let t = g.x; if t > 0u { workgroupBarrier(); } }",
        "{ let k = t; } if k > 0u { workgroupBarrier(); }",
        "let x = t; if g.x > 0u { workgroupBarrier(); }",
        "let n = uniform_of(t); if n > 0u { workgroupBarrier(); }",
    ],
)
def test_a_barrier_that_all_reach_is_not_refused(body):
    assert check_kernel(ENTRY % body, "k.wgsl") is None


@pytest.mark.parametrize(
    ("constants", "size", "want"),
    [
        ("const W = vec2u(64, 1);", "W.x, W.y", (64, 1, 1)),
        ("const W = vec3<u32>(vec2(4), 2u) * 2;", "W[0], W.zy.y, W.b", (8, 8, 4)),
        ("const W = max(32u, u32(8.0 * 8.));", "W", (64, 1, 1)),
        ("const A: f32 = 9; const B = 2.5e-1f;", "u32(ceil(A / 2)), i32(sqrt(1 / B))", (5, 2, 1)),
        ("const lambda = 999;", "clamp(lambda, 1, 256)", (256, 1, 1)),
    ],
)
def test_a_workgroup_size_may_use_vectors_floats_and_functions(constants, size, want):
    assert size_of(constants, size) == want


@pytest.mark.parametrize("size", ["u32(pow(2.0, 1e-3))", "8.5", "vec2u(1, 2).z", "vec2(1, 2, 3).x"])
def test_any_other_is_quoted_as_written_with_a_way_forward(size):
    with pytest.raises(Unreadable, match="write it with") as caught:
        size_of("", size)
    assert f"`{size}`" in str(caught.value)


def test_a_character_outside_ascii_is_named_with_its_line():
    program = Program.plain(ENTRY % "// é\nw\u00a0= 1u;", 0, 0)._replace(file="k.wgsl")
    (problem,) = refusal(zeroing, program)
    assert problem.line == 5 and "U+00A0 (NO-BREAK SPACE)" in problem.message


def test_ceil_in_a_dispatch_is_shown_how_to_round_up():
    with pytest.raises(ScellisError) as caught:
        parse_size("ceil(batch / 64)")
    assert "(batch + 63) / 64" in caught.value.problems[0].hint


def test_an_open_block_is_blamed_on_its_own_line():
    (problem,) = refusal(check_kernel, (ENTRY % "if t > 0u { w = 1u; } // }")[:-1], "k.wgsl")
    assert (problem.file, problem.line) == ("k.wgsl", 3) and "never closed" in problem.message


def test_an_unknown_name_in_a_dispatch_is_shown_the_known_ones():
    (fault,) = launch_size_faults("rows", make_op({"a": ["...", "N"]}), ("dispatch", 0))
    assert {"N", "batch", "outNumel"} <= set(fault.hint.replace(",", "").split())
