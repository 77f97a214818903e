"""Backward passes as a caller asks for them: on the device, and in the full grammar."""

import json

import numpy as np
import pytest

from scellis.engine.backward import Backward

from support.authoring import TENSOR, refusal
from support.running import composite, op, pin, script, with_tiers

RANDOM = np.random.default_rng(6)
ROW = {"dtype": ["f32"], "shape": ["...", "N"]}


def port(name, shape=("...",), dtype="f32", **fields):
    return {"name": name, "dtype": [dtype], "shape": list(shape), **fields}


def node(id, call, *inputs, **attrs):
    return {"id": id, "call": call, "inputs": list(inputs), "attrs": attrs}


def ruled(stem, reference, rule, **fields):
    return op(stem, reference, gradients={"kind": "elementwise", "vjp_rule": rule}, **fields)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def vjp(engine, closure, stem, inputs, grad_out=None, wrt=None, **attrs):
    return engine.run(closure, pin(stem), inputs, attrs, backward=Backward(grad_out, wrt))


GATED = script(
    "gated",
    "return ctx.tensor.add(ctx.tensor.mul(ctx.tensor.sin(x), w), x);",
    inputs=[port("x"), port("w")],
    outputs=[port("out")],
)


def test_rules_sums_and_accumulation_run_as_generated_kernels(device, build):
    x, w, seed = normal(4, 3, 5), normal(3, 1), normal(4, 3, 5)
    result = vjp(device, build(GATED), "gated", {"x": x, "w": w}, seed)
    np.testing.assert_allclose(result.outputs["x"], seed * (np.cos(x) * w + 1), atol=1e-5)
    np.testing.assert_allclose(result.outputs["w"], (seed * np.sin(x)).sum((0, 2))[:, None], 1e-4)
    kernels = {call.ref: call.kernel for call in result.calls if call.kernel}
    assert set(kernels.values()) == {"generated"} and not result.notes
    assert {"core/sin'x(f32,f32)@1", "scellis/accumulate@1", "scellis/unbroadcast@1"} < {*kernels}
    assert not any(ref.startswith("core/add'") for ref in kernels)  # It hands grad_out on.


def test_only_the_wanted_gradients_are_computed(oracle, build):
    result = vjp(oracle, build(GATED), "gated", {"x": normal(5), "w": normal(5)}, wrt=["w"])
    assert list(result.outputs) == ["w"]
    assert [call.ref for call in result.calls if "'" in call.ref] == ["core/mul'b(f32,f32,f32)@1"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"wrt": ["y"]}, "no gradient by 'y'"),
        ({"wrt": []}, "is asked for"),
        ({"grad_out": normal(2)}, "but the output is"),
        ({"grad_out": "one"}, "must be a number"),
        ({"grad_out": {"other": normal(5)}}, "tensor outputs"),
    ],
)
def test_a_bad_request_is_refused(oracle, build, request_, cause):
    inputs = {"x": normal(5), "w": normal(5)}
    (problem,) = refusal(vjp, oracle, build(GATED), "gated", inputs, **request_)
    assert problem.code == "input" and cause in problem.message


def test_empty_tensors_and_scalars_have_gradients(oracle, build):
    found = vjp(oracle, build(GATED), "gated", {"x": normal(0, 3), "w": 2}).outputs
    assert found["x"].shape == (0, 3) and found["w"].shape == () and found["w"] == 0


def test_a_rule_follows_an_axis_and_optional_and_integer_inputs(device, build):
    along = ["...", {"name": "N", "axis": "axis"}]
    entities = ruled(
        "scale",
        "out[..., n] = x[..., n] * where(given(gain), gain[n], 1) * (count[n] + n)",
        {"x": "grad_out * scale'(x)", "gain": "grad_out * scale'(gain)"},
        inputs=[port("x", along), port("count", "N", "i32"), port("gain", "N", optional=True)],
        outputs=[port("out", along)],
        attrs=[{"name": "axis", "type": "int", "default": -1}],
    )
    x, gain, seed, count = normal(2, 3, 4), normal(3), normal(2, 3, 4), np.array([5, -1, 2])
    closure, factor = build(entities), (count + np.arange(3))[:, None]
    result = vjp(device, closure, "scale", {"x": x, "count": count, "gain": gain}, seed, axis=1)
    assert list(result.outputs) == ["x", "gain"] and not result.notes
    np.testing.assert_allclose(result.outputs["x"], seed * gain[:, None] * factor, 1e-5)
    np.testing.assert_allclose(result.outputs["gain"], (seed * x * factor).sum((0, 2)), 1e-4)
    bare = vjp(device, closure, "scale", {"x": x, "count": count}, seed, axis=1).outputs
    assert list(bare) == ["x"]
    np.testing.assert_allclose(bare["x"], seed * factor, 1e-5)


MOMENTS = op(
    "moments",
    "total[...] = sum[k](x[..., k] + bias[k]) + shift\n"
    "scaled[..., n] = x[..., n] * (N + 1) * k2\n"
    "positive[..., n] = x[..., n] > 0",
    taxonomy="webir.op.reduction",
    inputs=[port("x", ["...", "N"]), port("shift", [], "i32"), port("bias", "N", optional=True)],
    outputs=[port("total"), port("scaled", ["...", "N"]), port("positive", ["...", "N"], "bool")],
    attrs=[{"name": "k2", "type": "float", "default": 1}],
    gradients={"kind": "graph", "block": "user/t/moments_back"},
) | composite(
    "moments_back",
    [
        node("each", "spread", "x", "grad_total", axis=[-1]),
        node("stretched", "mul", "grad_scaled", "$(N + 1)"),
        node("weighted", "mul", "stretched", "$k2"),
        node("grad_x", "add", "each", "weighted"),
        node("zeros", "mul", "bias", 0),
        node("grad_bias", "add", "each", "zeros"),
    ],
    inputs=[
        port("x", ["...", "N"]), port("shift", [], "i32"), port("bias", "N", optional=True),
        port("grad_total"), port("grad_scaled", ["...", "N"]),
    ],
    outputs=[port("grad_x", ["...", "N"]), port("grad_bias", ["...", "N"])],
    attrs=[{"name": "k2", "type": "float"}],
)  # fmt: skip


def test_each_output_has_its_grad_out(oracle, build):
    closure, inputs = build(MOMENTS), {"x": normal(2, 3), "shift": 4, "bias": normal(3)}
    seeds = {"total": [1, 10], "scaled": normal(2, 3)}
    found = vjp(oracle, closure, "moments", inputs, seeds, k2=0.5).outputs
    np.testing.assert_allclose(found["x"], [[1], [10]] + 2 * seeds["scaled"], 1e-6)
    assert found["bias"].tolist() == [11, 11, 11]
    del inputs["bias"]
    found = vjp(oracle, closure, "moments", inputs, {"total": [1, 10]}).outputs
    assert {name: each.tolist() for name, each in found.items()} == {"x": [[1] * 3, [10] * 3]}


def test_a_body_differentiates_a_block_with_a_plain_input_and_one_output_of_several(js):
    inner = script(
        "inner",
        'return ctx.op("user/t/moments", x, 0, { k2: times }).scaled;',
        inputs=[{"name": "times", "type": "float"}, port("x"), port("unused", optional=True)],
        outputs=[port("out")],
    )
    body = 'const [x, unused] = ctx.grad("user/t/inner", 3, ctx.from([1, 2]));'
    assert js(body + "return [ctx.read(x), unused];", MOMENTS, inner) == [[9, 9], None]


def test_a_backward_block_must_take_a_gradient_for_each_float_output(build):
    files = {name: text.replace("grad_total", "grad_out") for name, text in MOMENTS.items()}
    (problem,) = refusal(build, files)
    assert "x, shift, bias, grad_total, grad_scaled" in problem.message


def rule(stem, **fields):
    record = {"name": f"user/t/{stem}", "version": 1, "summary": "A gradient"}
    fields = {"taxonomy": "webir.gradient", "implements": "user/t/cube", **fields}
    return {f"{stem}.yaml": json.dumps(record | fields)}


CUBE = op("cube", "out = x * x * x")
CUBE_BACK = composite(
    "cube_back",
    [node("a", "mul", "x", "x"), node("b", "mul", "a", 3), node("out", "mul", "b", "grad_out")],
    inputs=[{"name": name, **TENSOR} for name in ("x", "grad_out")],
)


@pytest.mark.parametrize(
    "how", [{"vjp_rule": "grad_out * cube'(x)"}, {"block": "user/t/cube_back"}]
)
def test_a_gradient_rule_serves_an_op_without_one_at_its_own_tier(oracle, build, how):
    closure = build(CUBE, CUBE_BACK, rule("slope", **how))
    closure = with_tiers(closure, cube="verified", cube_back="verified", slope="community")
    result = vjp(oracle, closure, "cube", {"x": [1, 2]})
    assert result.outputs["x"].tolist() == [3, 12]
    assert result.calls[0].ref == pin("slope")
    assert {call.trust for call in result.calls} == {"community"}


def test_a_gradient_rule_that_fails_its_check_is_passed_over(oracle, build):
    wrong, right = rule("a", vjp_rule="2 * x * x * grad_out"), rule("b", vjp_rule="3*x*x*grad_out")
    (problem,) = refusal(vjp, oracle, build(CUBE, wrong), "cube", {"x": [2]})
    assert problem.code == "conformance" and pin("a") in problem.hint
    result = vjp(oracle, build(CUBE, wrong, right), "cube", {"x": [2]})
    assert result.outputs["x"].tolist() == [12] and pin("a") in result.notes[0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"implements": "exp", "vjp_rule": "grad_out"}, "a gradient of its own"),
        ({"implements": "user/t/cube_back", "vjp_rule": "grad_out"}, "not an op"),
        ({}, "either a `vjp_rule` or a `block`"),
        ({"vjp_rule": "grad_out * y"}, "unknown name 'y'"),
        ({"vjp_rule": {"y": "grad_out"}}, "needs one rule: x"),
        ({"block": "user/t/cube"}, "must be a composite"),
    ],
)
def test_a_gradient_rule_is_checked_against_its_op(build, fields, cause):
    (problem,) = refusal(build, CUBE, CUBE_BACK, rule("slope", **fields))
    assert cause in problem.message and problem.file.endswith("slope.yaml")


@pytest.mark.parametrize("value", ["$(M + 1)", "$(N +)", ["$M"], "$y.shape"])
def test_a_graph_variable_is_checked(build, value):
    graph = [node("out", "sum", "x", axis=value)]
    (problem,) = refusal(build, composite("total", graph, inputs=[{"name": "x", **ROW}]))
    assert "graph[0].attrs.axis" in problem.message


def test_a_rule_sees_choices_lists_and_lets(device, build):
    entities = ruled(
        "poly",
        'out = where(form == "square", x * x, x) * (c[0] + sum(c)) * twice + like(x, 1)',
        "grad_out * poly'(x)",
        attrs=[
            {"name": "form", "type": "string", "choices": ["plain", "square"], "default": "plain"},
            {"name": "c", "type": "ints", "default": [1, 2]},
        ],
        let={"twice": "2 * len(c)"},
    )
    closure, x = build(entities), np.array([0.5, -1.25], np.float32)
    result = vjp(device, closure, "poly", {"x": x}, form="square", c=[1, 2, 3])
    assert result.outputs["x"].tolist() == (2 * x * 7 * 6).tolist() and not result.notes


def test_a_gradient_passes_an_output_whose_size_depends_on_the_data(oracle, build):
    kept = port("out", [{"name": "K", "max": "N"}])
    positives = op(
        "positives", "out[n] = 2 * x[n]\nK[n] = x[n] > 0", inputs=[port("x", "N")], outputs=[kept],
        gradients={"kind": "graph", "block": "user/t/positives_back"},
    ) | composite(
        "positives_back", [node("out", "user/t/unpack", "x", "grad_out")],
        inputs=[port("x", "N"), port("grad_out", "K")], outputs=[port("out", "N")],
    ) | op(
        "unpack", "out[n] = where(x[n] > 0, 2 * g[sum[k](k < n and x[k] > 0)], 0)",
        inputs=[port("x", "N"), port("g", "K")], outputs=[port("out", "N")],
        taxonomy="webir.op.scan",
    )  # fmt: skip
    result = vjp(oracle, build(positives), "positives", {"x": [3, -1, 0, 2]}, [1, 10])
    assert result.outputs["x"].tolist() == [2, 0, 0, 20]
