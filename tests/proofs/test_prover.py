"""A kernel runs only on what was proven, and a proof that ends badly harms nothing else."""

from contextlib import closing

import psutil
import pytest
from msgspec.structs import replace

from scellis.entities.errors import ScellisError
from scellis.proofs.obligations import earned, obligations, unmet
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts, problems_of
from scellis.proofs.slots import device_slot
from scellis.runtime.workers.process import Worker

from support.closures import closure_from
from support.proving import KERNEL, OP, each_output, op_closure, prover, refusal_of  # noqa: F401

# ruff: noqa: F811

DOUBLE = "out = 2 * a", each_output("out[i] = 2.0 * a[i];")


def row_max(folder, end):
    loop = f"for (var k = 1u; k < {end}; k++) {{ m = max(m, a[i * p.N + k]); }}"
    kernel = each_output(f"var m = a[i * p.N]; {loop} out[i] = m;")
    return op_closure(folder, "out[...] = max[k](a[..., k])", kernel, inputs={"a": ["...", "N"]})


def test_a_larger_call_extends_the_envelope_or_is_refused(prover, tmp_path):
    closure = row_max(tmp_path, "min(p.N, 20000u)")
    assert refusal_of(prover, closure, (20_000,)) is None
    assert "N = 20,001" in refusal_of(prover, closure, (20_001,))
    (receipt,) = prover.prove(closure, [OP])
    assert receipt.passed
    assert max(extent.sizes["N"] for extent in receipt.envelope) == 20_000
    assert refusal_of(prover, closure, (7, 300)) is None


def test_a_long_product_does_not_hide_its_lost_tail(prover, tmp_path):
    loop = "for (var k = 0u; k < min(p.N, 5000u); k++) { m *= a[i * p.N + k]; }"
    kernel = each_output(f"var m = 1.0; {loop} out[i] = m;")
    rows = {"a": ["...", "N"]}
    closure = op_closure(tmp_path, "out[...] = prod[k](a[..., k])", kernel, inputs=rows)
    assert refusal_of(prover, closure, (5000,)) is None
    assert "5001-called-unit" in refusal_of(prover, closure, (5001,))


def test_the_loop_cap_of_mesa_22_is_caught(prover, adapter, tmp_path):
    if "Mesa 22" not in adapter.driver:
        pytest.skip("this driver has no loop cap")
    closure = row_max(tmp_path, "p.N")
    assert refusal_of(prover, closure, (3, 60_000)) is None
    assert "is not proven at" in refusal_of(prover, closure, (3, 100_003))


def test_a_call_past_one_dispatch_is_proven_in_every_element(prover, tmp_path):
    assert refusal_of(prover, op_closure(tmp_path / "right", *DOUBLE), (5, 1_000_003)) is None
    flawed = each_output("out[i] = select(2.0 * a[i], 0.0, i == 3000017u);")
    closure = op_closure(tmp_path / "wrong", DOUBLE[0], flawed)
    assert refusal_of(prover, closure, (1000, 1000)) is None
    assert "out[3000017] is 0" in refusal_of(prover, closure, (5, 1_000_003))


def test_an_attr_on_the_other_side_of_one_is_proven_first(prover, tmp_path):
    closure = op_closure(
        tmp_path,
        "out = where(a > 0, a, alpha * a)",
        each_output("out[i] = max(a[i], p.alpha * a[i]);"),
        attrs=[{"name": "alpha", "type": "float", "default": 0.01}],
    )
    assert refusal_of(prover, closure, (9,), {"alpha": 0.2}) is None
    assert "the reference gives" in refusal_of(prover, closure, (9,), {"alpha": 2.0})
    assert refusal_of(prover, closure, (9,), {"alpha": -3.0}) is None


def test_stored_receipts_start_no_worker(adapter, home, tmp_path):
    closure = row_max(tmp_path, "min(p.N, 6000u)")
    shapes = [(4, 5), (5000,), (7000,)]
    first = Prover(adapter, Receipts(home))
    answers = [refusal_of(first, closure, shape) for shape in shapes]
    first.close()
    assert [answer is None for answer in answers] == [True, True, False]
    before, second = psutil.Process().children(), Prover(adapter, Receipts(home))
    assert [refusal_of(second, closure, shape) for shape in shapes] == answers
    assert second.prove(closure, [OP])[0].passed
    assert psutil.Process().children() == before


def test_a_slow_kernel_is_interrupted_and_leaves_no_verdict(adapter, home, tmp_path):
    spin = "for (var k = 0u; k < 4000000000u; k++) { x = sin(x) + a[k % p.outNumel]; }"
    kernel = each_output(f"var x = 0.0; {spin} out[i % p.outNumel] = x;", guard="false")
    slow = op_closure(tmp_path / "slow", DOUBLE[0], kernel, dispatch=[65535, 65535])
    hasty = Prover(adapter, Receipts(home), step_seconds=3)
    (receipt,) = hasty.prove(slow, [OP])
    assert (receipt.outcome, receipt.failures[0].cause) == ("interrupted", "limit")
    assert "time limit" in problems_of([receipt])[0].message
    assert list(home.glob("*.receipt")) == []
    assert hasty.prove(op_closure(tmp_path / "quick", *DOUBLE), [OP])[0].passed
    hasty.close()


def test_a_timeout_lifts_the_limit_on_a_step_of_a_generated_kernel(adapter, home, tmp_path):
    closure = op_closure(tmp_path, "out = 5 * a")
    hasty = Prover(adapter, Receipts(home), step_seconds=0.001)
    (problem,) = problems_of(hasty.prove(closure, [OP]))
    assert "time limit" in problem.message and "--timeout 600" in problem.hint
    assert hasty.prove(closure, [OP], seconds=600)[0].passed
    hasty.close()


def test_a_time_bound_interrupts(prover, tmp_path):
    closure = op_closure(tmp_path, "out = 3 * a")
    assert prover.prove(closure, [OP], seconds=0)[0].outcome == "interrupted"
    assert prover.prove(closure, [OP])[0].passed


def test_without_an_adapter_kernels_are_refused_with_how_to_get_one(home, tmp_path):
    with pytest.raises(ScellisError, match="mesa-vulkan-drivers") as refusal:
        Prover(None, Receipts(home)).prove(op_closure(tmp_path, *DOUBLE), [OP])
    assert refusal.value.code == "conformance"


def test_receipts_earn_only_the_digests_that_they_name(prover, tmp_path):
    closure = op_closure(tmp_path / "proven", *DOUBLE)
    receipts = prover.prove(closure, [KERNEL])
    assert unmet(obligations(closure, [OP]), receipts) == []
    assert earned(closure, [OP, KERNEL], receipts) == {OP, KERNEL}
    assert earned(closure, [OP], [replace(receipts[0], outcome="failed")]) == set()
    edited = op_closure(tmp_path / "edited", DOUBLE[0], DOUBLE[1] + "// edited")
    assert len(unmet(obligations(edited, [OP]), receipts)) == 1
    assert earned(edited, [OP, KERNEL], receipts) == set()


def test_proving_again_with_valid_receipts_compiles_no_shader(adapter, home, tmp_path, monkeypatch):
    gradient = {"kind": "elementwise", "vjp_rule": "2 * grad_out"}
    closure = op_closure(tmp_path, *DOUBLE, gradients=gradient)
    first = Prover(adapter, Receipts(home))
    receipts = first.prove(closure, [OP])
    first.close()
    assert [each.outcome for each in receipts] == ["passed", "passed"]
    monkeypatch.setattr(Worker, "start", lambda _: pytest.fail("only a worker compiles shaders"))
    assert Prover(adapter, Receipts(home)).prove(closure, [OP]) == receipts


def test_several_workers_earn_the_same_receipts_as_one(adapter, prover, home, tmp_path):
    pins = ["core/neg@1", "core/relu@1"]
    closure = closure_from(tmp_path, {}, pins)
    due, before = obligations(closure, pins), set(psutil.Process().children())
    with closing(Prover(adapter, Receipts(home))) as team:
        receipts = team.discharge(closure, due, workers=2)
        assert len(set(psutil.Process().children()) - before) == 1
    assert len(due) >= 6
    assert receipts == prover.discharge(closure, due)


def test_a_job_takes_the_slots_that_are_free_and_no_more(adapter, home):
    with device_slot(home, adapter, 3) as first, device_slot(home, adapter, 3, wanted=8) as second:
        assert (first, second) == (1, 2)
    with device_slot(home, adapter, 3, wanted=2) as third:
        assert third == 2
