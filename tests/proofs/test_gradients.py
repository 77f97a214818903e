"""The gradient check, which needs no device."""

import json

import pytest

from scellis.proofs.catalogue import job_for
from scellis.proofs.gradients import GradientCheck
from scellis.proofs.obligations import earned, obligations
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts

from support.closures import closure_of
from support.proving import OP, op_closure

PAIR = {"inputs": {"a": ["..."], "b": ["..."]}}
SLOPE = {"attrs": [{"name": "alpha", "type": "float", "default": 0.5}]}
BACKWARD = "user/t/back@1"


@pytest.fixture(scope="module")
def deviceless(tmp_path_factory):
    prover = Prover(None, Receipts(tmp_path_factory.mktemp("receipts")))
    yield prover
    prover.close()


def check_rule(prover, folder, reference, rule, options):
    gradients = {"kind": "elementwise", "vjp_rule": rule}
    closure = op_closure(folder, reference, gradients=gradients, **options)
    due = [each for each in obligations(closure, [OP]) if each.kind == "gradient"]
    (receipt,) = prover.discharge(closure, due)
    return receipt


@pytest.mark.parametrize(
    ("reference", "rule", "options"),
    [
        ("out = a * tanh(softplus(a))", "grad_out * op'(a)", {}),
        ("out = max(a, 0)", "where(a >= 0, grad_out, 0)", {}),
        ("out = abs(a)", "grad_out * sign(a)", {}),
        ("out = floor(a)", "0 * grad_out", {}),
        ("out = sign(a)", "grad_out * op'(a)", {}),
        ("out = sqrt(a)", "grad_out / (2 * sqrt(a))", {}),
        ("out = exp(a)", "grad_out * exp(a)", {}),
        ("out = a / b", {"a": "grad_out / b", "b": "-grad_out * a / (b * b)"}, PAIR),
        ("out = alpha * a", "alpha * grad_out", SLOPE),
    ],
)
def test_a_right_rule_passes(deviceless, tmp_path, reference, rule, options):
    receipt = check_rule(deviceless, tmp_path, reference, rule, options)
    assert receipt.passed, receipt.reason


@pytest.mark.parametrize(
    ("reference", "rule", "options", "cause"),
    [
        ("out = a * tanh(softplus(a))", "1.01 * grad_out * op'(a)", {}, "mismatch"),
        ("out = a * a", "2 * a", {}, "mismatch"),
        ("out = a * a", "2 * min(a, 50) * grad_out", {}, "mismatch"),
        ("out = max(a, 0)", "grad_out", {}, "mismatch"),
        ("out = a + sign(a)", "0 * grad_out", {}, "mismatch"),
        ("out = a * b", {"a": "grad_out * b", "b": "grad_out * b"}, PAIR, "mismatch"),
        ("out = alpha * a", "0.5 * grad_out", SLOPE, "mismatch"),
        ("out = a + 1e9", "grad_out", {}, "vacuous"),
        ("out = sqrt(-1 - a * a)", "grad_out", {}, "vacuous"),
    ],
)
def test_a_wrong_or_untestable_rule_fails(deviceless, tmp_path, reference, rule, options, cause):
    receipt = check_rule(deviceless, tmp_path, reference, rule, options)
    assert (receipt.outcome, receipt.failures[0].cause) == ("failed", cause)


@pytest.mark.parametrize(("factor", "right"), [(2, True), (2.02, False)])
def test_a_backward_graph_is_checked(deviceless, tmp_path, factor, right):
    ports = [{"name": name, "dtype": ["f32"], "shape": ["..."]} for name in ("a", "grad_out", "da")]
    block = {
        "name": "user/t/back",
        "version": 1,
        "summary": "The gradient of a square",
        "taxonomy": "webir.block.composite",
        "inputs": ports[:2],
        "outputs": ports[2:],
        "effects": [],
        "graph": [
            {"id": "slope", "call": "mul", "inputs": ["a", factor]},
            {"id": "da", "call": "mul", "inputs": ["slope", "grad_out"]},
        ],
    }
    closure = op_closure(
        tmp_path,
        "out = a * a",
        gradients={"kind": "graph", "block": "user/t/back"},
        beside={"back.yaml": json.dumps(block)},
    )
    receipts = deviceless.prove(closure, [BACKWARD])
    assert [each.outcome for each in receipts] == ["passed" if right else "failed"]
    assert earned(closure, [BACKWARD, OP], receipts) == ({BACKWARD} if right else set())


@pytest.mark.parametrize("op", ["clip", "atan2"])
def test_a_corner_or_a_jump_fails_on_no_seed(tmp_path, op):
    closure = closure_of(tmp_path, also=[op])
    (due,) = [each for each in obligations(closure, closure.nodes) if each.kind == "gradient"]
    for seed in range(12):
        check = GradientCheck(job_for(closure, due, None, seed))
        assert not any(map(check.run, range(len(check.steps))))
