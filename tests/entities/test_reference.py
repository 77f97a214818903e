import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scellis.entities.checks.references import check_reference, vjp_faults
from scellis.entities.derived.ops import RESULT, RuleCall, rule_op
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.formula import ARITY
from scellis.runtime.oracle.evaluating import evaluate
from scellis.runtime.wgsl.generator import generate

from support.ops import ANY, bind_arrays, make_op, on_oracle

VECTORS = make_op({"x": ["N"], "w": ["M"]}, ["N"])
UNARY = make_op({"x": ANY})
SMOOTH = sorted(name for name, arity in ARITY.items() if name.isidentifier() and arity == 1)


def with_rule(rule, shapes=None, **fields):
    gradients = {"kind": "elementwise", "vjp_rule": rule}
    return make_op(shapes or {"a": ANY, "b": ANY}, gradients=gradients, **fields)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1_000 + .5 + 5. + 1E3 + 2.5e-1 + 0x10", 2021.75),
        ("-2 ** 2 + 2 ** 3 ** 2 + 2 ** -1", 508.5),
        ("7 / 2 + -7 // 2 + -7 % 3 + 7.5 % -2", 1.0),
        ("(1 < 2 and not 2 < 1) + (0 || 3) # a comment (", 2),
        ("let x = x + 1 in (let x = x * 2 in x) + x", 12),
        ("where(x > 0, 1, log(-x))\n  + max(1, 5, 2) + clamp(x, 0, 2)", 8),
        ("100000 * 100000 + sum[k < 4](k)", 1e10 + 6),
    ],
)
def test_expressions_mean_what_they_do_in_python(text, value):
    assert on_oracle(UNARY, f"out = {text}", x=np.array(3.0)) == value


@pytest.mark.parametrize(
    ("text", "words", "line", "column"),
    [
        ("# nothing", "never assigns 'out'", 1, None),
        ("out[i] =\n  x[i] ^ 2", "a \\*\\* b", 2, 8),
        ("out[i] = x[i] +", "ends too early", 1, 16),
        ("out[i] = sigmod(x[i])", "did you mean `sigmoid`", 1, 10),
        ("out[i] = x[i] * y", "unknown name 'y'", 1, 17),
        ("out[i] = x[i, i]", r"match its shape, \[N\]", 1, 10),
        ("out[i] = sum[k](x[k] * w[k])", "different sizes", 1, 10),
        ("out[i] = sum[k](x[k + 1])", "give its range", 1, 10),
        ("out[i] = sum[k < x[i]](x[k])", "and outer indices", 1, 10),
        ("out[i] = sum(x)", "names its index", 1, 10),
        ("out[N] = 1", "an index is a name", 1, 5),
        ("out = x + w", "same dimensions", 1, 7),
        ("out[i] = x[i + 1]", "out of bounds", 1, 10),
        ("out[i] = sum[k](w[k] * x[i - 1])", "out of bounds", 1, 24),
        ("out = x\nout = x", "assigned twice", 2, 1),
        ("out = f'(x)", "only in a `vjp_rule`", 1, 7),
    ],
)
def test_a_refusal_names_cause_and_place(text, words, line, column):
    with pytest.raises(ScellisError, match=words) as refusal:
        check_reference(VECTORS, text, "f.ref")
    problem = refusal.value.problems[0]
    assert (problem.code, problem.file, problem.line, problem.column) == (
        "record",
        "f.ref",
        line,
        column,
    )


def test_depth_is_limited_and_length_needs_no_recursion():
    x = np.array(1.0)
    assert on_oracle(UNARY, "out = " + "abs(" * 200 + "x" + ")" * 200, x=x) == 1
    assert on_oracle(UNARY, "out = " + "sum[k < 1](k + " * 199 + "x" + ")" * 199, x=x) == 1
    assert on_oracle(UNARY, "out = " + "-" * 3000 + "x" + " + x" * 3000, x=x) == 3001
    for text in ("out = " + "(" * 201 + "x" + ")" * 201, "out = x" + " " * 2**20):
        with pytest.raises(ScellisError) as refusal:
            check_reference(UNARY, text, "f.ref")
        assert refusal.value.code == "limit"


def _compound(inner):
    forms = ["({} + {})", "({} // {})", "({} % {})", "({} * {})", "({} < {})", "x[{}] / {}"]
    forms += [
        "sum[k < M]({}) - {}",
        "max[k](w[k] * {}) * {}",
        "where({}, {}, k)",
        "let v = {} in {}",
    ]
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


LEAVES = st.sampled_from(["i", "k", "v", "N", "0", "-1", "2.5", "4294967295", "x[i]", "w[k]", "x"])
NOISE = st.text("xwik()[],.+-*/<='#\n 019e_é", max_size=12)


@settings(max_examples=400)
@given(st.recursive(LEAVES, _compound, max_leaves=6) | NOISE, st.integers(0, 3))
def test_any_text_is_refused_or_runs(text, length):
    arrays = {"x": np.arange(3.0), "w": np.ones(length)}
    with contextlib.suppress(ScellisError):
        assert on_oracle(VECTORS, f"out[i] = {text}", **arrays).shape == (3,)
        generate(VECTORS, f"out[i] = {text}", bind_arrays(VECTORS, arrays))


@pytest.mark.parametrize(
    "text",
    [f"{name}(a * b)" for name in SMOOTH if name not in {"neg", "pos", "not", "acosh"}]
    + ["acosh(a + b + 1)", "a ** b", "a / b - -a % b", "atan2(a, b)", "min(a, b) * max(a, 0.5)"]
    + ["where(a > 2, log(-a), a * tanh(softplus(b)))"],
)
def test_derivatives_match_finite_differences(text):
    op = with_rule({name: f"grad_out * 2-f'({name})" for name in "ab"}, name="user/t/2-f")
    text, rng = f"out = {text}", np.random.default_rng(1)
    assert not list(vjp_faults(op, text))
    arrays = {"a": rng.uniform(0.1, 0.9, (3, 1)), "b": rng.uniform(0.1, 0.9, 4)}
    binding, weights = bind_arrays(op, arrays), rng.normal(size=(3, 4))
    for name in "ab":
        derived, written = rule_op(RuleCall.of(op.pin, name, op, binding), op, text)
        given = {each.name: (arrays | {"grad_out": weights})[each.name] for each in derived.inputs}
        gradient = evaluate(derived, written, bind_arrays(derived, given), given)[RESULT]
        step = rng.normal(size=arrays[name].shape) * 1e-6
        moved = [arrays | {name: arrays[name] + sign * step} for sign in (1, -1)]
        above, below = (evaluate(op, text, binding, each)["out"] for each in moved)
        change = (weights * (above - below)).sum() / 2
        assert (gradient * step).sum() == pytest.approx(change, rel=1e-6, abs=1e-14)


@pytest.mark.parametrize(
    ("op", "text", "words"),
    [
        (with_rule("grad_out"), "out = a + b", "needs one rule: a, b"),
        (with_rule("grad * a", {"a": ANY}), "out = a", "unknown name 'grad'"),
        (with_rule("g'(a)", {"a": ANY}), "out = a", "the op's own"),
        (with_rule("f'(2 * a)", {"a": ANY}), "out = a", "by one input"),
        (with_rule("grad_out", {"a": ["N"]}, out=["N"]), "out[i] = a[0]", "other positions"),
    ],
)
def test_a_wrong_rule_is_a_fault(op, text, words):
    [fault] = vjp_faults(op, text)
    assert words in fault.message
