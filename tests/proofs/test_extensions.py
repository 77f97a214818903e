"""Calls from outside the envelope: new attr values and very large sizes, at a bearable cost."""

import numpy as np
import pytest
from msgspec.structs import replace

from scellis.entities.calls.binding import TensorType
from scellis.proofs.cases.schedule import Schedule
from scellis.proofs.cases.values import seeded
from scellis.proofs.catalogue import job_for
from scellis.proofs.examiner import Examiner
from scellis.proofs.obligations import obligations
from scellis.proofs.scales import Scales
from scellis.proofs.trials import Trial
from scellis.runtime.oracle.evaluating import evaluate

from support.proving import OP, each_output, op_closure, prover, refusal_of  # noqa: F401

# ruff: noqa: F811

RATE = {"name": "rate", "type": "float", "default": 0.5}
MATMUL = "out[..., m, n] = sum[k](a[..., m, k] * b[..., k, n])"
MATRICES = {"inputs": {"a": ["...", "M", "K"], "b": ["...", "K", "N"]}, "out": ["...", "M", "N"]}


@pytest.fixture
def proofs(monkeypatch):
    """The jobs that reach a worker."""
    jobs, examine = [], Examiner.examine

    def counted(self, obligation, job, deadline):
        jobs.append(job)
        return examine(self, obligation, job, deadline)

    monkeypatch.setattr(Examiner, "examine", counted)
    return jobs


def scaled(folder, rate):
    kernel = each_output(f"out[i] = a[i] * {rate};")
    return op_closure(folder, "out = a * rate", kernel, attrs=[RATE])


def refusal(prover, closure, size=100, **attrs):
    return refusal_of(prover, closure, (size,), attrs)


def test_a_schedule_takes_one_proof_for_each_decade(prover, proofs, tmp_path):
    closure = scaled(tmp_path, "p.rate")
    assert not any(refusal(prover, closure, rate=each) for each in np.geomspace(9e-3, 2e-5, 100))
    assert len(proofs) == 1 + 3
    assert refusal(prover, closure, 2_000_000, rate=3e-4) is None
    assert refusal(prover, closure, 2_000_000, rate=4e-4) is None
    assert len(proofs) == 5


@pytest.mark.parametrize(
    ("rate", "wrong"),
    [
        ("select(p.rate, 1.0, p.rate == 0.00437)", 0.00437),
        ("select(p.rate, 1.0, p.rate > 0.004371 && p.rate < 0.004372)", 0.0043715),
        ("select(p.rate, 1.0, p.rate * 1000.0 > 8.2 && p.rate < 0.1)", 0.009),
        ("select(p.rate, round(p.rate * 1000.0) / 1000.0, p.rate < 0.1)", 0.0025),
    ],
)
def test_a_kernel_that_is_wrong_in_part_of_a_range_runs_only_where_it_is_right(
    prover, proofs, tmp_path, rate, wrong
):
    closure = scaled(tmp_path, rate)
    assert refusal(prover, closure, rate=0.002) is None
    assert refusal(prover, closure, rate=0.003) is None
    assert "the reference gives" in refusal(prover, closure, rate=wrong)
    assert sum(bool(job.ranges) for job in proofs) == 1


def test_an_attr_that_stays_is_not_swept(prover, proofs, tmp_path):
    kernel = each_output("out[i] = a[i] * p.rate + select(p.beta, 9.0, p.beta == 0.93);")
    attrs = [RATE, {"name": "beta", "type": "float", "default": 0.9}]
    closure = op_closure(tmp_path, "out = a * rate + beta", kernel, attrs=attrs)
    assert not any(refusal(prover, closure, rate=each) for each in np.linspace(0.002, 0.009, 50))
    assert len(proofs) == 2
    assert "the reference gives" in refusal(prover, closure, rate=0.002, beta=0.93)


def extension(closure, adapter, **shapes):
    job = job_for(closure, obligations(closure, [OP])[0], adapter)
    types = {name: TensorType("f32", shape) for name, shape in shapes.items()}
    return job, Schedule(replace(job, call=(types, {}))).cases


def test_a_call_in_many_pieces_is_proven_on_the_largest_and_expands_no_weight(adapter, tmp_path):
    small = replace(adapter, limits=adapter.limits._replace(binding=2**27))
    closure = op_closure(tmp_path, MATMUL, **MATRICES)
    _, cases = extension(closure, small, a=(2, 16, 2048, 64), b=(64, 2048))
    shapes = {tuple(view.shape for view in case.binding.inputs.values()) for case in cases}
    assert shapes == {((9, 2048, 64), (64, 2048))}
    assert {case.admits.batch for case in cases} == {(2, 16)}


@pytest.mark.parametrize("at", [(0, 0, 77), (6, 1499, 1234), (3, 1496, 0)])
def test_a_sample_holds_both_ends_and_names_the_wrong_element(adapter, tmp_path, at):
    closure = op_closure(tmp_path, MATMUL, **MATRICES)
    job, (case,) = extension(closure, adapter, a=(7, 1500, 4), b=(7, 4, 1400))
    trial = Trial(job.op, MATMUL, case, seeded(0), Scales(job.op, MATMUL, generated=True))
    assert trial.expected["out"].want.size < 1_200_000
    outputs = evaluate(job.op, MATMUL, case.binding, trial.inputs, precision="f32")
    assert trial.worst(outputs).share <= 1
    outputs["out"][at] += 1
    assert (trial.worst(outputs).share > 1, trial.worst(outputs).at) == (True, at)


def test_a_sampled_proof_refuses_a_kernel_that_fails_only_at_that_size(prover, tmp_path):
    body = "out[i] = a[i] * select(2.0, 1.0, i >= 4400000u && i < 4400200u);"
    kernel = each_output(body).replace("(64)", "(256)")
    closure = op_closure(tmp_path, "out = 2 * a", kernel, inputs={"a": ["N"]}, out=["N"])
    assert refusal(prover, closure, 4_400_000) is None
    assert "out[4400" in refusal(prover, closure, 5_000_000)
