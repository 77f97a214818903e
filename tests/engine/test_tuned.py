"""Core's tuned kernels: raced, remembered, explained, and never run without a proof."""

import json
import time

import numpy as np
import pytest
from msgspec.structs import replace

import scellis
from scellis.engine.kernels import offers
from scellis.engine.tuned import with_tuned
from scellis.entities.calls.binding import TensorType
from scellis.packs.builtins import core
from scellis.proofs.catalogue import job_for
from scellis.proofs.obligations import kernel_obligation
from scellis.proofs.race import race
from scellis.resolver.closure import Closure
from scellis.runtime.abi import Shader
from scellis.runtime.adapters import open_device
from scellis.runtime.kernels.guarded import Guarded
from scellis.runtime.oracle.evaluating import evaluate

from support.ops import bind_arrays

SUM, TUNED = "core/sum@1", "core/sum_sixteens@1"


def tuned_job(closure, op, kernel, device=None):
    entities = (closure.nodes[pin].entity for pin in (op, kernel))
    return job_for(closure, kernel_obligation(*entities, "f32"), device)


def test_the_remembered_winner_serves_large_calls_but_none_in_debug(adapter, home, tmp_path):
    x = np.random.default_rng(0).integers(-9, 9, (1024, 1024)).astype(np.float32)

    def served(x, **options):
        with scellis.Workspace(tmp_path, device="webgpu", **options) as workspace:
            result = workspace.load("sum").execute({"x": x}, {"axis": [1]})
        np.testing.assert_array_equal(result.outputs["out"], x.sum(1))
        return result.calls[0]

    def remember(tuned, age=0):
        best = {TUNED: tuned, "generated": 20.0}
        path.write_text(json.dumps({size: first | {"best": best, "raced": time.time() - age}}))

    assert served(x[:16]).kernel == "generated" and not list(home.rglob("*.timings"))
    served(x)
    (path,) = home.rglob("*.timings")
    ((size, first),) = json.loads(path.read_text()).items()
    assert first["best"].keys() == {TUNED, "generated"} and min(first["best"].values()) > 0

    remember(1.0)
    assert (call := served(x)).kernel == "core/sum_sixteens" and "measured fastest" in call.why
    ranked = scellis.Workspace(tmp_path).info("sum").kernels[0]
    assert (ranked.source, ranked.proofs) == ("tuned", {"f32": "passed"})
    assert "1 of the 1 size classes" in ranked.why
    assert served(x, mode="debug").kernel == "generated"

    remember(30.0)
    assert (call := served(x)).kernel == "generated" and "no tuned kernel" in call.why

    remember(1e-9, age=2 * 3600)  # as if load had slowed the generated kernel alone
    served(x)
    again = json.loads(path.read_text())[size]
    assert again["best"][TUNED] == 1e-9 and again["best"]["generated"] < 20
    assert again["pause"] == 8 * 3600


def test_a_deterministic_mode_is_offered_no_tuned_kernel(build):
    closure = build(also=[SUM])
    assert [each.source for each in offers(with_tuned(closure), SUM)] == ["tuned", "generated"]

    op, kernel = closure.nodes[SUM].entity, core().releases[TUNED].entity
    record = replace(op.record, determinism={"prod": "deterministic"})
    strict = replace(closure.nodes[SUM], entity=replace(op, record=record))
    assert kernel.uses["sum"].digest == strict.entity.digest
    assert not with_tuned(Closure({SUM: strict}, closure.read)).overrides


def test_a_huge_call_is_raced_at_a_size_that_is_quick(adapter, build):
    job = tuned_job(with_tuned(build(also=[SUM])), SUM, TUNED, adapter)
    job = replace(job, call=({"x": TensorType("f32", (2**19, 2**11))}, {"axis": [1]}))
    (seconds,) = race([job], open_device(adapter))
    assert seconds is not None


@pytest.mark.parametrize(
    ("name", "kernel", "shapes"),
    [
        ("matmul", "matmul_registers", {"a": (2, 37, 23), "b": (23, 70)}),
        ("matmul", "matmul_tiles", {"a": (2, 37, 41), "b": (41, 70)}),
        ("softmax", "softmax_sixteens", {"x": (11, 1040)}),
        ("layer_norm", "layer_norm_sixteens", {"x": (11, 1040), "bias": (1040,)}),
    ],
)
def test_a_tuned_kernel_keeps_a_mask_to_its_own_rows(adapter, build, name, kernel, shapes):
    """`scellis prove core` gives each its whole proof."""
    pin, random = f"core/{name}@1", np.random.default_rng(1)
    job = tuned_job(with_tuned(build(also=[pin])), pin, f"core/{kernel}@1")
    arrays = {port: random.standard_normal(shape, np.float32) for port, shape in shapes.items()}
    first = next(iter(arrays.values()))
    first[..., 1, :20], first[..., 2, :], first[..., 3, -1] = -np.inf, -np.inf, np.nan
    binding, shader = bind_arrays(job.op, arrays), Shader(job.source, job.recipe)
    got = Guarded(open_device(adapter), job.op, shader, binding, arrays).run()
    want = evaluate(job.op, job.reference, binding, arrays)
    np.testing.assert_allclose(got["out"], want["out"], rtol=1e-4, atol=1e-5)
