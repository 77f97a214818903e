"""What an author can declare: ranges, choices, domains, samples and skips."""

import numpy as np
import pytest

from scellis.cli.inspecting import _signature_rows
from scellis.entities.errors import ScellisError
from scellis.proofs.cases.planting import confined
from scellis.proofs.cases.schedule import Schedule
from scellis.proofs.cases.values import draw, seeded
from scellis.proofs.catalogue import job_for, list_cases
from scellis.proofs.obligations import obligations

from support.closures import closure_from
from support.proving import OP, call_of, each_output, op_closure, prover, refusal_of  # noqa: F401
from support.running import op

# ruff: noqa: F811

TENSOR = {"dtype": ["f32"], "shape": ["..."]}
SCALE = {"name": "t", "type": "float", "default": 0.5, "range": [-3, 40]}
TWICE = each_output("out[i] = 2.0 * a[i];")
FOURS = {"reason": "It loads vectors", "where": "outNumel % 4 != 0"}


def skipping(*skips):
    return {"kernels": {"forward": [{"id": "user/t/fast", "skips": skips}]}}


def with_input(folder, port, **fields):
    return closure_from(folder, op("op", "out = a", inputs=[port], **fields))


def schedule(closure):
    return Schedule(job_for(closure, obligations(closure, [OP])[0], None))


def test_attrs_are_swept_over_what_they_declare_and_refused_outside_it(tmp_path):
    mode = {"name": "m", "type": "int", "choices": [4, 9, 11]}
    closure = op_closure(tmp_path, "out = a * t + m", attrs=[SCALE, mode])
    attrs = [case.binding.attrs for case in schedule(closure).cases]
    slopes = {each["t"] for each in attrs}
    assert (min(slopes), max(slopes)) == (-3, 40) and {-0.5, 0, 2} < slopes
    assert {each["m"] for each in attrs} == {4, 9, 11}
    for wrong, text in (({"t": 41}, r"in \[-3, 40\]"), ({"t": "NaN"}, "nan"), ({"m": 5}, "one of")):
        with pytest.raises(ScellisError, match=text):
            call_of(closure, {"m": 4} | wrong, a=(3,))


def test_a_kernel_that_is_wrong_only_at_the_end_of_a_range_fails(prover, tmp_path):
    kernel = each_output("out[i] = a[i] * min(p.t, 39.0);")
    [receipt] = prover.prove(op_closure(tmp_path, "out = a * t", kernel, attrs=[SCALE]), [OP])
    assert "t=40" in receipt.failures[0].case


@pytest.mark.parametrize("domain", [(0.1, 0.9), (1000, 2000), (5, None), (None, -5)])
@pytest.mark.parametrize("dtype", ["f32", "f16", "i32"])
def test_values_are_drawn_inside_a_domain_and_reach_its_ends(tmp_path, domain, dtype):
    domain = (2, 5) if dtype == "i32" and domain[0] == 0.1 else domain
    port = {"name": "a", "dtype": [dtype], "shape": ["..."], "domain": domain}
    out = {"name": "out", "dtype": [dtype], "shape": ["..."]}
    binding = call_of(with_input(tmp_path, port, outputs=[out]), a=(257,))
    for regime in ("normal", "wide", "huge", "zeros", "rising"):
        random = seeded(regime)
        values = confined(binding, draw(binding, regime, random), regime, random)["a"]
        for end, found in zip(domain, (values.min(), values.max()), strict=True):
            assert end is None or found == values.dtype.type(end)
        assert len(set(values)) > 1


def test_a_sample_is_a_case(prover, tmp_path):
    kernel = each_output("out[i] = select(2.0 * a[i], 0.0, a[i] == 12345.0);")
    samples = [{"name": "odd", "inputs": {"a": [[1, 12345]]}}]
    [receipt] = prover.prove(op_closure(tmp_path, "out = 2 * a", kernel, samples=samples), [OP])
    assert receipt.failures[0].case.endswith("-f32-sample-odd]")
    assert "out[0, 1] is 0" in receipt.failures[0].message


def test_skipped_cases_show_in_the_receipt_and_never_run(prover, tmp_path):
    kernel = each_output("out[i] = 2.0 * a[i];", guard="i >= p.outNumel / 4u * 4u")
    closure = op_closure(tmp_path, "out = 2 * a", kernel, **skipping(FOURS))
    [receipt] = prover.prove(closure, [OP])
    assert receipt.passed and {each.reason for each in receipt.skips} == {"It loads vectors"}
    assert any(each.case.endswith("-257-wide]") for each in receipt.skips)
    assert "It loads" in refusal_of(prover, closure, (5,))
    assert refusal_of(prover, closure, (8,)) is None


@pytest.mark.parametrize(
    ("value", "skip", "cause"),
    [
        ("min(2.0 * a[i], 50.0)", FOURS, "mismatch"),  # Both sizes with every regime are skipped.
        ("2.0 * a[i]", {"reason": "All", "where": "outNumel > 0"}, "vacuous"),
        ("2.0 * a[i]", {"reason": "Nearly all", "where": "outNumel > 2"}, "vacuous"),
        ("0.0", {"reason": "All but zero", "outside": {"a": [0, 0]}}, "vacuous"),
    ],
)
def test_skips_let_no_empty_proof_pass(prover, tmp_path, value, skip, cause):
    kernel = each_output(f"out[i] = {value};")
    [receipt] = prover.prove(op_closure(tmp_path, "out = 2 * a", kernel, **skipping(skip)), [OP])
    assert (receipt.outcome, receipt.failures[0].cause) == ("failed", cause)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"attrs": [SCALE | {"default": 50}]}, r"must be in \[-3, 40\]"),
        ({"attrs": [SCALE | {"range": [2, 1]}]}, "not a range"),
        ({"attrs": [SCALE | {"choices": [0.5]}]}, "without `choices`"),
        ({"attrs": [{"name": "m", "type": "int", "choices": ["a"]}]}, "a choice of 'm'"),
        (skipping({"reason": "Why", "outside": {"a": [0, "N"]}}), "'N' is neither"),
        ({"outputs": [{"name": "out", **TENSOR, "domain": [0, 1]}]}, "only an op's input"),
        ({"samples": [{"name": "s", "inputs": {"a": [[1], [1, 2]]}}]}, "not a full array"),
        ({"samples": [{"name": "s", "inputs": {"b": 1}}]}, "has no input 'b'"),
        ({"samples": [{"name": "s]", "inputs": {"a": 1}}]}, "a name of its own"),
        (skipping(FOURS | {"reason": " "}), "needs a reason"),
        (skipping({"reason": "Why"}), "either `where` or `outside`"),
        (skipping({"reason": "Why", "outside": {"b": [0, 1]}}), "not an input"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, fields, text):
    with pytest.raises(ScellisError, match=text):
        op_closure(tmp_path, "out = 2 * a", TWICE, **fields)


def test_chosen_cases_go_on_after_a_failure_and_earn_no_receipt(prover, adapter, tmp_path):
    closure = op_closure(tmp_path, "out = 2 * a", each_output("out[i] = min(2.0 * a[i], 50.0);"))
    [due] = obligations(closure, [OP])
    listed = list_cases(closure, due, adapter.backend, slow=True)
    assert [each for each in listed if not each.slow] == list_cases(closure, due, adapter.backend)
    assert listed[-1].slow and len({each.name for each in listed}) == len(listed)
    ends = ("-257-wide]", "-257-ties]", "-257-inf]")
    names = [each.name for each in listed if each.name.endswith(ends)]
    before = set(prover.receipts.folder.glob("*"))
    wide, ties, infinite = prover.run_cases(closure, due, names, arrays=True)
    assert (wide.outcome, ties.outcome, infinite.outcome) == ("failed", "passed", "skipped")
    assert wide.evidence.got["out"][wide.worst.at] == wide.worst.got == 50
    np.testing.assert_array_equal(ties.evidence.got["out"], ties.evidence.want["out"])
    assert set(prover.receipts.folder.glob("*")) == before


@pytest.mark.parametrize(
    ("body", "guard", "found"),
    [
        ("out[i] = max(out[i], abs(a[i]));", None, "stale"),
        ("out[i] = abs(a[i]) + f32(bitcast<u32>(out[i]) == 0u);", None, "stale"),
        ("out[i] = abs(a[i]) + 0.0 * f32(arrayLength(&a));", "false", "past the end"),
        ("out[i] = abs(a[i]); a[i] = 0.0;", None, "compile"),
    ],
)
def test_a_kernel_that_misuses_its_buffers_fails(prover, tmp_path, body, guard, found):
    kernel = each_output(body, guard or "i >= p.outNumel")
    [receipt] = prover.prove(op_closure(tmp_path, "out = abs(a)", kernel), [OP])
    assert found in f"{receipt.failures[0].cause} {receipt.failures[0].message}"


def test_a_kernel_that_loses_nan_only_in_long_rows_is_not_given_any(prover, tmp_path):
    lost = "p.N > 3000u && (bitcast<u32>(x) << 1u) > 0xff000000u"
    loop = f"for (var k = 0u; k < p.N; k++) {{ let x = a[k]; s += select(x, 0.0, {lost}); }}"
    kernel = each_output(f"var s = 0.0; {loop} out[0] = s;")
    closure = op_closure(tmp_path, "out[] = sum[k](a[k])", kernel, inputs={"a": ["N"]}, out=[])
    [receipt] = prover.prove(closure, [OP])
    assert (receipt.outcome, receipt.nonfinite) == ("passed", False)
    assert receipt.skips[-1].case.startswith("values like those of the case ")


def test_info_shows_domains_ranges_and_choices(tmp_path):
    inputs = [{"name": "x", **TENSOR, "domain": [0, None]}]
    attrs = [SCALE, {"name": "m", "type": "int", "choices": [4, 9]}]
    record = closure_from(tmp_path, op("op", "out = x", inputs=inputs, attrs=attrs)).nodes[OP]
    rows = dict(_signature_rows(record.entity.record))
    assert rows["inputs"] == "x: f32[...] in [0, inf]"
    assert rows["attrs"] == "t: float in [-3, 40] = 0.5, m: int in {4, 9}"
