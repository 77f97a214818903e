"""Kernels that are right on paper, but overflow or cancel where their reference need not."""

import pytest

from scellis.proofs.admission import Admitter

from support.proving import OP, call_of, each_output, op_closure, prover  # noqa: F401

# ruff: noqa: F811

ROWS = {"a": ["...", "N"]}
MEAN = "out[...] = sum[k](a[..., k]) / N"
RMS = "out[...] = sqrt(sum[k](a[..., k] ** 2) / N)"
VARIANCE = "let m = sum[k](a[..., k]) / N\nout[...] = sum[k]((a[..., k] - m) ** 2) / N"


def over_row(step):
    return f"for (var k = 0u; k < p.N; k++) {{ let v = a[i * p.N + k]; {step} }}"


def row_op(folder, reference, body, dtype):
    kernel = each_output(f"var s = 0.0; var q = 0.0; let n = f32(p.N); {body}")
    more = {"inputs": ROWS, "dtype": dtype, "tolerance": {"class": "standard"}}
    return op_closure(folder, reference, kernel, **more)


@pytest.mark.parametrize(
    ("reference", "body", "outcome"),
    [
        (RMS, over_row("s += f32(v * v);") + "out[i] = f16(sqrt(s / n));", "failed"),
        (RMS, over_row("s += f32(v) * f32(v);") + "out[i] = f16(sqrt(s / n));", "passed"),
        (MEAN, over_row("s += f32(v);") + "out[i] = f16(s) / f16(n);", "failed"),
        (MEAN, over_row("s += f32(v);") + "out[i] = f16(s / n);", "passed"),
    ],
)
def test_an_f16_kernel_must_widen_what_overflows(prover, tmp_path, reference, body, outcome):
    [receipt] = prover.prove(row_op(tmp_path, reference, body, "f16"), [OP])
    assert receipt.outcome == outcome
    assert all(" is inf" in each.message or "-inf" in each.message for each in receipt.failures)


def test_an_f16_row_longer_than_f16_counts_is_still_judged(prover, tmp_path):
    closure = op_closure(tmp_path, MEAN, inputs=ROWS, dtype="f16")
    assert Admitter(prover).admit(closure, OP, None, call_of(closure, a=(100_000,))).refusal is None


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_variance_in_two_passes_or_by_welford_passes(prover, tmp_path, dtype):
    two = over_row("s += f32(v);") + over_row("let d = f32(v) - s / n; q += d * d;")
    welford = over_row("let d = f32(v) - s; s += d / f32(k + 1u); q += d * (f32(v) - s);")
    for name, body in {"two": two, "welford": welford}.items():
        closure = row_op(tmp_path / name, VARIANCE, f"{body} out[i] = {dtype}(q / n);", dtype)
        assert [each.outcome for each in prover.prove(closure, [OP])] == ["passed"]


def test_a_variance_from_the_mean_square_fails(prover, tmp_path):
    body = over_row("s += v; q += v * v;") + "out[i] = max(q / n - (s / n) * (s / n), 0.0);"
    [receipt] = prover.prove(row_op(tmp_path, VARIANCE, body, "f32"), [OP])
    assert receipt.failures[0].case.endswith("-offset]")


def test_integers_that_are_compared_as_floats_fail_with_all_their_digits(prover, tmp_path):
    kernel = each_output("out[i] = select(b[i], a[i], f32(a[i]) > f32(b[i]));")
    inputs = {"a": ["..."], "b": ["..."]}
    closure = op_closure(tmp_path, "out = max(a, b)", kernel, inputs=inputs, dtype="i32")
    [failure] = prover.prove(closure, [OP])[0].failures
    assert failure.case.endswith("-offset]") and " is 671088" in failure.message


def test_attention_is_not_held_to_near_ties_among_its_scores(prover, tmp_path):
    reference = """
        let s = sum[d](q[..., i, d] * k[..., j, d])
        let w = exp(s - max[j](s))
        out[..., i] = sum[j](w * v[..., j]) / sum[j](w)
    """
    body = """
        let b = i / p.M; var top = 0.0; var total = 0.0; var mixed = 0.0;
        for (var j = 0u; j < p.N; j++) {
          var s = 0.0;
          for (var d = 0u; d < p.D; d++) { s += q[i * p.D + d] * k[(b * p.N + j) * p.D + d]; }
          let old = select(top, s, j == 0u); top = max(old, s);
          total = total * exp(old - top) + exp(s - top);
          mixed = mixed * exp(old - top) + exp(s - top) * v[b * p.N + j];
        }
        out[i] = mixed / total;
    """
    inputs = {"q": ["...", "M", "D"], "k": ["...", "N", "D"], "v": ["...", "N"]}
    more = {"inputs": inputs, "out": ["...", "M"], "tolerance": {"class": "standard"}}
    more["where"] = ["N <= 100", "D <= 100"]
    closure = op_closure(tmp_path, reference, each_output(body), **more)
    assert prover.prove(closure, [OP])[0].failures == ()
