import math
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from scellis.engine.budgets import BUDGETS, Budget
from scellis.engine.results import to_document
from scellis.entities import limits
from scellis.entities.digests import digest_of
from scellis.entities.entity import seal

from support.authoring import TENSOR, block, refusal
from support.running import composite, op, pin, script, with_tiers

X, OUT = [{"name": "x", **TENSOR}], [{"name": "out", **TENSOR}]
TWICE = op("twice", "out = 2 * x")


def test_tensors_go_between_values_and_ops(js):
    body = """
        const t = ctx.from([1, 2, 3, 4, NaN, -Infinity], { dtype: "f32", shape: [3, 2] });
        const doubled = ctx.op("user/t/twice", ctx.tensor.add(t, 1));
        return [doubled.shape, doubled.dtype, ctx.read(doubled).map(String), Object.keys(t)];
    """
    assert js(body, TWICE) == [[3, 2], "f32", ["4,6", "8,10", "NaN,-Infinity"], ["dtype", "shape"]]


def test_negative_zero_and_typed_arrays_survive(js):
    body = "return ctx.read(ctx.from(Float32Array.of(-0, 0))).map((v) => String(1 / v));"
    assert js(body) == ["-Infinity", "Infinity"]


def test_plain_values_attrs_and_several_outputs(oracle, build):
    ports = [{"name": kind[0], "type": kind} for kind in ("string", "json", "bytes")]
    outputs = [{"name": "all", "type": "json"}, ports[2], {"name": "t", **TENSOR}]
    inner = script(
        "inner",
        "return { all: [s, j, attrs.k, o === null], b: b.reverse(), t: 1.5 };",
        inputs=[*ports, {"name": "o", "optional": True, **TENSOR}],
        outputs=outputs,
        attrs=[{"name": "k", "type": "float", "default": 1}],
    )
    body = 'return ctx.call("user/t/inner", s, j, b, { k: Infinity });'
    closure = build(inner, script("outer", body, inputs=ports, outputs=outputs))
    given = {"s": 'a"\0\u2028😀', "j": {"__proto__": [1, None]}, "b": "AQID"}
    result = oracle.run(closure, pin("outer"), given)
    assert result.outputs["all"] == [given["s"], given["j"], math.inf, True]
    assert to_document(result)["outputs"] == {
        "all": [given["s"], given["j"], "Infinity", True],
        "b": "AwIB",
        "t": {"dtype": "f32", "shape": [], "data": 1.5},
    }


def test_a_graph_takes_attrs_symbols_numbers_and_named_outputs(oracle, build):
    pair = [{"name": name, **TENSOR} for name in ("same", "more")]
    graph = [
        {"id": "both", "call": "user/t/pair", "inputs": ["x"], "attrs": {"by": "$by"}},
        {"id": "scaled", "call": "mul", "inputs": ["both.more", "$D"]},
        {"id": "out", "call": "sub", "inputs": ["scaled", 0.5]},
    ]
    by = [{"name": "by", "type": "float"}]
    body = "return { same: x, more: ctx.tensor.add(x, attrs.by) };"
    closure = build(
        script("pair", body, inputs=X, outputs=pair, attrs=by),
        composite("main", graph, inputs=[{**X[0], "shape": ["...", "D"]}], attrs=by,
                  outputs=[{**OUT[0], "shape": ["...", "D"]}]),
    )  # fmt: skip
    result = oracle.run(closure, pin("main"), {"x": [1, 2, 3]}, {"by": 10})
    assert result.outputs["out"].tolist() == [32.5, 35.5, 38.5]


def test_no_clock_chance_or_new_code_is_in_reach(js):
    body = """
        const samples = [() => {}, function* () {}, async () => {}, async function* () {}];
        const names = ["Date", "performance", "eval", "Function", "WeakRef", "host", "std", "os"];
        return [Math.random, ...samples.map((f) => f.constructor)]
            .concat(names.map((name) => globalThis[name]))
            .filter((each) => each !== undefined).length;
    """
    assert js(body) == 0


def test_each_call_gets_a_fresh_context(js):
    counter = script("count", "return (globalThis.n = (globalThis.n ?? 0) + 1);")
    assert js('return [ctx.call("user/t/count"), ctx.call("user/t/count")];', counter) == [1, 1]


def test_a_body_that_got_past_the_check_still_reaches_only_its_uses(oracle, build):
    closure = build(
        script("main", 'return ctx.call("user/t/ok");'), script("ok", "return 1;"), TWICE
    )
    node = closure.nodes[pin("main")]
    for body, code in [
        (b'try { ctx["op"]("user/t/" + "twice", 1); } catch {} return 1;', "dynamic-call"),
        (b"try { ctx.now(); } catch {} return 1;", "effects"),
    ]:
        entity = seal(node.entity.record, {"main.js": digest_of(body)}, node.entity.uses)
        nodes = {**closure.nodes, pin("main"): structs.replace(node, entity=entity)}
        smuggled = replace(closure, nodes=nodes, read=lambda _, body=body: body)
        assert refusal(oracle.run, smuggled, pin("main"), {})[0].code == code


def test_a_caught_refusal_fails_the_run_at_its_call(js):
    body = '\n\ntry { ctx.op("user/t/twice", 1, { nope: 1 }); } catch {}\nreturn 1;'
    (problem,) = refusal(js, body, TWICE)
    assert (problem.code, problem.file, problem.line) == ("input", "main.js", 3)
    assert "nope" in problem.message


def test_an_error_names_the_entity_file_and_line(js):
    (problem,) = refusal(js, 'return ctx.call("user/t/bad");', script("bad", "let a;\na.b.c;"))
    assert (problem.code, problem.file, problem.line) == ("failed", "bad.js", 2)
    assert "user/t/bad@1" in problem.message and "TypeError" in problem.message


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("const f = () => f() + 1; return f();", "limit", "stack"),
        ("return new ArrayBuffer(2 ** 31 - 1).byteLength;", "limit", "memory"),
        ("throw 42;", "failed", "42"),
        ('throw "\\x1b[2J";', "failed", "\\x1b"),
        ("return ctx.from([[1], [2, 3]]);", "input", "rows of one length"),
        ('return ctx.from([0.5], { dtype: "i32" });', "input", "doesn't fit i32"),
        ("return ctx.from([1, 2], { shape: [3] });", "input", "[3]"),
        ("return ctx.read({ dtype: 'f32', shape: [] });", "input", "ctx.read(tensor)"),
        ("return [ctx.from([1])];", "input", "not a plain value"),
        ('return "\\ud800";', "input", "not a plain value"),
        ("return (async () => 1)();", "failed", "Promise"),
        ("return ctx.from([1n]);", "failed", "Number(value)"),
        ("const a = []; a.push(a); return a;", "failed", "circular"),
        ("Array.prototype.toJSON = () => 1; return 1;", "failed", "malformed"),
    ],
)
def test_a_faulty_body_is_refused_with_its_cause(js, body, code, cause):
    (problem,) = refusal(js, body)
    assert problem.code == code and cause in problem.message


def test_a_misspelt_attr_is_not_taken_for_the_callees_default(js):
    (problem,) = refusal(js, "return ctx.tensor.sum(ctx.from([[1, 2]]), { axis: attrs.axsi });")
    assert 'declares no attr "axsi"' in problem.message and problem.line == 1


def test_a_misspelt_attr_is_shown_the_declared_ones(oracle, build):
    attrs = [{"name": name, "type": "float", "default": 1} for name in ("gain", "bias")]
    closure = build(script("main", "return attrs.gian;", attrs=attrs))
    assert refusal(oracle.run, closure, pin("main"), {})[0].hint == "its attrs are: gain, bias"


@pytest.mark.parametrize(("names", "form"), [("a", "return …;"), ("ab", "return { a: …, b: … };")])
def test_a_body_that_does_not_return_is_named(oracle, build, names, form):
    outputs = [{"name": name, **TENSOR} for name in names]
    closure = build(script("main", "ctx.from(1);", outputs=outputs))
    (problem,) = refusal(oracle.run, closure, pin("main"), {})
    assert problem.file == "main.js" and form in problem.hint


@pytest.mark.parametrize(
    ("slip", "cause", "step"),
    [
        ("ctx.tensor.mul(x, {}.gain)", "'b' of core/mul is undefined or null", "spelling"),
        ('ctx.grad("neg", x[0])', "a tensor has no member", "ctx.read(x)[0]"),
        ("ctx.tensor.mul(x, 1 / x[1])", "a tensor has no member", "ctx.read(x)[0]"),
        ("ctx.tensor.mul(x, 1 / x.length)", 'no member "length"', "x.shape[0]"),
        ("ctx.tensor.mul(x, 1 / x.size)", 'no member "size"', "`shape`"),
        ("Array.from(x)", 'no member "length"', "`shape`"),
        ("ctx.tensor.sum(x, -1)", "takes 1 input", "{ axis: -1 }"),
        ("ctx.tensor.sum(x, x)", "takes 1 input", "its inputs are"),
        ("Math.random()", "not a function", "ctx.random()"),
        ("x.sum()", 'no member "sum"', "ctx.tensor.sum(x)"),
        ("Date.now()", "Date", "ctx.now()"),
        ("console.log(x)", "console", "return it"),
        ("ctx.from([2 ** 32 - 1])", "doesn't fit f32", '"u32"'),
    ],
)
def test_a_usual_slip_is_told_what_to_write(js, slip, cause, step):
    (problem,) = refusal(js, f"const x = ctx.from([1, 2]); // no Math.random\nreturn {slip};")
    assert cause in problem.message and step in problem.hint and problem.line == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return;", "returned nothing"),
        ("return ctx.from([1, 2, 3]);", "3 where N is 2"),
        ('return ctx.from([1, 2], { dtype: "i32" });', "not i32"),
    ],
)
def test_outputs_are_held_to_the_signature(oracle, build, body, cause):
    row = {"dtype": ["f32"], "shape": ["N"]}
    ports = {"inputs": [{"name": "x", **row}], "outputs": [{"name": "out", **row}]}
    (problem,) = refusal(
        oracle.run, build(script("main", body, **ports)), pin("main"), {"x": [1, 2]}
    )
    assert problem.code == "failed" and cause in problem.message


def test_calls_nest_as_deep_as_the_limit_and_no_deeper(oracle, build):
    last = limits.CALL_DEPTH + 1
    chain = [block(f"user/t/b{n}", [f"user/t/b{n + 1}"] * (n < last)) for n in range(last + 1)]
    closure = build(*chain)
    assert oracle.run(closure, pin("b1"), {"x": 4}).outputs["out"] == 4
    (problem,) = refusal(oracle.run, closure, pin("b0"), {"x": 4})
    assert problem.code == "limit" and str(limits.CALL_DEPTH) in problem.message


def test_an_endless_script_ends_at_its_time_limit(js):
    (problem,) = refusal(js, "for (;;) { try { for (;;) {} } catch {} }", timeout=0.3)
    assert problem.code == "limit" and "0.3 s" in problem.message
    assert js("return 1;") == 1


def test_a_long_loop_frees_the_tensors_that_it_drops(oracle, build, monkeypatch):
    monkeypatch.setitem(BUDGETS, "unverified", Budget(60, 400 * limits.MIB))
    body = "for (let n = 0; n < 200; n++) x = ctx.tensor.add(x, 1); return x;"
    closure = build(script("main", body, inputs=X, outputs=OUT))
    result = oracle.run(closure, pin("main"), {"x": np.zeros(2**20, np.float32)})
    assert (result.outputs["out"] == 200).all()


def test_a_callee_runs_at_the_lowest_tier_of_its_chain(oracle, build):
    body = 'return ctx.tensor.add(ctx.call("user/t/low", x), x);'
    closure = build(script("top", body, inputs=X, outputs=OUT), block("user/t/low", ["sqrt"]))

    def tiers(closure):
        calls = oracle.run(closure, pin("top"), {"x": 4}).calls
        return [(call.ref.split("/")[-1], call.kernel, call.trust) for call in calls]

    assert tiers(with_tiers(closure, top="verified", low="community")) == [
        ("top@1", None, "verified"),
        ("low@1", None, "community"),
        ("sqrt@1", "reference", "community"),
        ("add@1", "reference", "verified"),
    ]
    assert {tier for *_, tier in tiers(with_tiers(closure, low="verified"))} == {"unverified"}


def test_the_lowest_tier_picks_the_budget(oracle, build, monkeypatch):
    monkeypatch.setitem(BUDGETS, "community", BUDGETS["community"]._replace(seconds=0.2))
    closure = build(script("top", 'return ctx.call("user/t/low");'), script("low", "for (;;) {}"))
    (problem,) = refusal(
        oracle.run, with_tiers(closure, top="official", low="community"), pin("top"), {}
    )
    assert problem.code == "limit" and "0.2 s" in problem.message


def test_a_mode_that_an_op_lacks_is_refused_by_name(js):
    body = 'return ctx.read(ctx.op("user/t/twice", 2));'
    assert js(body, TWICE, mode="debug") == 4
    (problem,) = refusal(js, body, TWICE, mode="fast")
    assert "user/t/twice@1" in problem.message and "`fast`" in problem.message


@pytest.mark.parametrize("use", ["t * 2", "t > 0", "t + t", "Math.sqrt(t)", "t == 3"])
def test_an_operator_on_a_tensor_is_an_error(js, use):
    (problem,) = refusal(js, f"const t = ctx.from(3); return {use};")
    assert "operators don't work on a tensor" in problem.message
