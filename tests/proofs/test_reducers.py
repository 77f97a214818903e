import json

import numpy as np
import pytest

from scellis.entities.entity import decode_record, seal
from scellis.proofs.jobs import GradientJob
from scellis.proofs.laws import LawCheck

from support.authoring import TENSOR, block, refusal
from support.workshop import workshop

BOTH = ["associative", "commutative"]
# The last value that isn't zero: associative, but the order matters.
LAST = {"combine": "where(b != 0, b, a)", "laws": ["associative"]}

LOG_ADD_EXP = "where(a == b, a + log(2), max(a, b) + log1p(exp(-abs(a - b))))"


def reducer(name, combine="a + b", identity=0, dtype="f32", laws=BOTH):
    head = {"name": f"user/ada/{name}", "version": 1, "summary": "A reducer"}
    fields = {"combine": combine, "identity": identity, "dtype": dtype, "laws": laws}
    return {f"{name}.yaml": json.dumps({**head, "taxonomy": "webir.reducer", **fields}, indent=1)}


@pytest.fixture
def author(tmp_path):
    with workshop(tmp_path) as write:
        yield write


def laws_of(**fields):
    """For some seeds, the first finding of the law check, or None."""
    entity = seal(decode_record(reducer("r", **fields)["r.yaml"].encode()), {}, {})
    parcel = [(entity.document, entity.digest, None)], {}
    findings = set()
    for seed in range(3):
        check = LawCheck(GradientJob(parcel, entity.pin, seed))
        found = next(filter(None, map(check.run, range(len(check.steps)))), None)
        findings.add(found and found.message)
    return findings


@pytest.mark.parametrize(
    "fields",
    [
        {"dtype": ["f32", "f16", "i32", "u32"]},
        {"combine": "a * b", "identity": 1, "dtype": ["f32", "f16", "i32"]},
        {"combine": "max(a, b)", "identity": "-inf", "dtype": ["f32", "i32", "u32"]},
        {"combine": "a + b - a * b"},
        {"combine": LOG_ADD_EXP, "identity": "-inf"},
        {"combine": "a and b", "identity": True, "dtype": "bool"},
        LAST,
    ],
)
def test_true_laws_pass(fields):
    assert laws_of(**fields) == {None}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"combine": "a - b"}, "not associative: for a = 0, b = 0, c = 1,"),
        ({"combine": "a - b", "dtype": "u32"}, "not associative: for a = 0, b = 0, c = 1,"),
        (
            {"combine": "max(a, b) + log1p(exp(-abs(a - b)))", "identity": "-inf"},
            "identity, identity",
        ),
        ({"combine": "(a + b) / 2"}, "not associative"),
        ({"combine": "a + b * 1.000001"}, "not associative: for a = 0, b = 0, c = 1,"),
        ({"combine": "where(a == 7777, b, a + b)"}, "not associative"),
        (LAST | {"laws": BOTH}, "not commutative"),
        ({"identity": 1}, "1 is not its identity: for a = 0, combine(identity, a) is 1"),
        ({"combine": "max(a, b)"}, "0 is not its identity: for a = -1,"),
        ({"combine": "max(a, b)", "identity": -1e9}, "-1000000000 is not its identity"),
        ({"combine": "b", "laws": ["associative"]}, "combine(a, identity) is 0, but a is 1"),
        ({"combine": "a + b + nan"}, "is not its identity"),
    ],
)
def test_false_laws_get_a_small_counter_example(fields, words):
    assert all(words in message for message in laws_of(**fields))


def test_the_check_lists_every_fault_at_its_line(author):
    files = reducer("r", "a + c", 0.5, ["i32", "i32"]) | reducer("s", "sum[k < 2](a)", "zero")
    problems = refusal(author(files | reducer("t", "a\nlet z = b", laws=["magic"])).check)
    fields = [each.message.partition(":")[0].strip("`") for each in problems]
    assert fields == ["combine", "identity", "dtype", "combine", "identity", "combine", "laws[0]"]
    assert all(each.code == "record" and each.line > 5 for each in problems)


def test_subtraction_declared_associative_is_never_used(author, adapter):
    workspace = author(reducer("minus", "a - b", laws=["associative"]))
    workspace.lock()
    ran = refusal(workspace.load("user/ada/minus").execute, {"x": [1, 2, 3]}, {})
    for problem in (*ran, refusal(workspace.prove)[0]):
        assert problem.code == "conformance"
        assert "user/ada/minus::laws[oracle-f64-f32-associative]" in problem.message
        assert "a = 0, b = 0, c = 1, combine(combine(a, b), c) is -1, but" in problem.message


def test_a_reducer_that_is_not_declared_associative_is_not_run(author):
    loaded = author(reducer("sum", laws=["commutative"]), device="reference").load("user/ada/sum")
    (problem,) = refusal(loaded.execute, {"x": [1, 2]}, {})
    assert problem.code == "conformance" and "doesn't declare `associative`" in problem.message


def test_the_tree_keeps_the_order_of_elements(author, adapter):
    loaded = author(reducer("last", **LAST, dtype="i32")).load("user/ada/last")
    random = np.random.default_rng(0)
    for length in (5, 1024, 1025, 3001):
        x = np.arange(1, length + 1, dtype=np.int32) * (random.random((40, length)) < 0.02)
        result = loaded.execute({"x": x}, {"axis": -1})
        assert [call.kernel for call in result.calls] == ["generated"]
        assert result.outputs["out"].tolist() == x.max(axis=-1).tolist()


def test_a_combine_that_cancels_is_allowed_the_error_of_its_grouping(author, adapter):
    assert all(receipt.passed for receipt in author(reducer("either", "a + b - a * b")).prove())


def test_bodies_and_graphs_call_a_pinned_reducer(author, adapter):
    body = 'return ctx.call("user/ada/lse", x, { axis: 0, keepdims: true });'
    graph = {
        "name": "user/ada/graph",
        "version": 1,
        "summary": "A graph",
        "taxonomy": "webir.block.composite",
        "inputs": [{"name": "x", **TENSOR}],
        "outputs": [{"name": "out", "dtype": ["f32"], "shape": []}],
        "effects": [],
        "graph": [{"id": "out", "call": "user/ada/lse", "inputs": ["x"]}],
    }
    matrices = {"inputs": [{"name": "x", "dtype": ["f32"], "shape": ["M", "N"]}]}
    matrices["outputs"] = [{"name": "out", "dtype": ["f32"], "shape": [1, "N"]}]
    workspace = author(
        reducer("lse", LOG_ADD_EXP, "-inf")
        | block("user/ada/body", body=body, **matrices)
        | {"graph.yaml": json.dumps(graph)}
    )
    workspace.lock()
    x = np.random.default_rng(0).standard_normal((1500, 2), np.float32)
    for name, want in (
        ("body", np.logaddexp.reduce(x.astype(float), axis=0, keepdims=True)),
        ("graph", np.logaddexp.reduce(x.astype(float).ravel())),
    ):
        result = workspace.load(f"user/ada/{name}").execute({"x": x}, {})
        assert result.calls[-1].kernel == "generated"
        np.testing.assert_allclose(result.outputs["out"], want, rtol=1e-5)
    empty = workspace.load("user/ada/lse").execute({"x": x[:0]}, {"axis": 0})
    assert empty.outputs["out"].tolist() == [-np.inf] * 2
