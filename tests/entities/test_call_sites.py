import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.entities.call_sites import find_calls

from support.authoring import refusal

CALLS = [
    'ctx.op("{}", x);',
    "ctx.call('{}', x);",
    "ctx.call(`{}`, x);",
    'ctx\n  . /* why */ call (\n /* which */ "{}" ,\n x );',
    'ctx?.op("{}", x);',
    'const f = () => function () {{ return ctx.op("{}", x); }};',
    'class A {{ m() {{ return [this, ctx.grad("{}", x)]; }} }}',
    '`a ${{ `b ${{ ctx.vjp("{}", x, g) }}` }}`;',
    'ctx.read(ctx.op("{}", x)).map((v) => v);',
    "ctx.tensor.{}(x);",
]
DECOYS = [
    '// ctx.op("{}", x)',
    '/* ctx.call("{}", x) --> */',
    "\"ctx.op('{}', x) <!--\";",
    '`ctx.op("{}", x)`;',
    '/ctx.op("{}", x)/.test(s);',
    'other.ctx.op("{}", x);',
    '({{ ctx: 1 }}).op("{}");',
]


def calls_in(body, effects=()):
    return find_calls(body, "b.js", effects)


@given(st.lists(st.sampled_from(CALLS + DECOYS), min_size=1, max_size=12))
def test_every_call_is_found_and_no_decoy(forms):
    body = "\n".join("{\n" + form.format(f"n{i}") + "\n}" for i, form in enumerate(forms))
    found = [call.ref.removeprefix("core/") for call in calls_in(body)]
    assert found == [f"n{i}" for i, form in enumerate(forms) if form in CALLS]


def test_a_column_counts_characters():
    (call,) = calls_in('\nconst größe = ctx.op("exp", x);')
    assert (call.line, call.column) == (2, 15)


@pytest.mark.parametrize(
    ("line", "column"),
    [
        ("const c = ctx;", 11),
        ("const { op } = ctx;", 16),
        ("const t = ctx.tensor;", 11),
        ("helper(ctx);", 8),
        ("helper({ ctx });", 10),
        ("function f(ctx) {}", 12),
        ('ctx["op"]("exp", x);', 1),
        ("ctx.tensor[name](x);", 1),
        ('ctx.op.call(null, "exp", x);', 1),
        ("ctx.op(name, x);", 8),
        ('ctx.op("core/" + name, x);', 8),
        ("ctx.op(`core/${name}`, x);", 8),
        ("ctx.op(...parts);", 8),
        ("ctx.op`exp`;", 1),
        ("ctx.launch(x);", 1),
        ('new ctx.op("exp");', 5),
        ('\\u0063tx.op("exp", x);', 1),
        ("arguments[0];", 1),
        ("(() => this)();", 8),
        ("with (x) {}", 1),
        ('import("fs");', 1),
        ('eval("1");', 1),
        ("<!-- hidden", 1),
    ],
)
def test_what_could_hide_a_call_is_refused_at_its_place(line, column):
    problem = refusal(calls_in, f"let a;\n{line}\n")[0]
    assert problem.code == "dynamic-call"
    assert (problem.file, problem.line, problem.column) == ("b.js", 2, column)


def test_an_effect_must_be_declared():
    assert calls_in("return ctx.now();", ("clock",)) == []
    (problem,) = refusal(calls_in, "return ctx.now();", ("net",))
    assert problem.code == "effects" and "clock" in problem.message


@pytest.mark.parametrize("body", ["let a;\nreturn (1;", "let a;\n}); other(); (function () {"])
def test_a_syntax_error_names_its_line(body):
    (problem,) = refusal(calls_in, body)
    assert (problem.code, problem.line) == ("record", 2)


def test_nesting_is_limited_but_length_is_not():
    assert calls_in("return " + "(" * 200 + "1" + ")" * 200) == []
    assert refusal(calls_in, "return " + "(" * 201 + "1" + ")" * 201)[0].code == "limit"
    assert len(calls_in("return " + " + ".join(["ctx.tensor.exp(x)"] * 5000))) == 5000
