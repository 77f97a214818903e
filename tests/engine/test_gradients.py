import numpy as np
import pytest

from support.authoring import TENSOR, block, refusal
from support.running import composite, op, script

PAIR = [{"name": name, **TENSOR} for name in "ab"]
RULE = op(
    "cube", "out = x * x * x", gradients={"kind": "elementwise", "vjp_rule": "grad_out * cube'(x)"}
)
GRAPH = op(
    "scale", "out = a * b * k", inputs=PAIR, attrs=[{"name": "k", "type": "float", "default": 1}],
    gradients={"kind": "graph", "block": "user/t/scale_back"},
) | composite(
    "scale_back",
    [
        {"id": "g", "call": "mul", "inputs": ["grad_out", "$k"]},
        {"id": "grad_a", "call": "mul", "inputs": ["g", "b"]},
        {"id": "grad_b", "call": "mul", "inputs": ["g", "a"]},
    ],
    inputs=[*PAIR, {"name": "grad_out", **TENSOR}],
    outputs=[{"name": f"grad_{name}", **TENSOR} for name in "ab"],
    attrs=[{"name": "k", "type": "float"}],
)  # fmt: skip


def read_all(call):
    return f"return {call}.map((each) => ctx.read(each));"


def test_a_rule_gives_the_vjp(js):
    body = read_all('ctx.vjp("user/t/cube", ctx.from([1, 2]), ctx.from([10, 1]))')
    assert js(body, RULE) == [[30, 12]]


def test_a_backward_graph_gets_attrs_and_is_summed_over_broadcast_dimensions(js):
    call = 'ctx.grad("user/t/scale", ctx.from([[1], [2]]), ctx.from([3, 4, 5]), { k: 2 })'
    assert js(read_all(call), GRAPH) == [[[24], [24]], [6, 6, 6]]


def test_one_tensor_in_two_positions_has_two_gradients(js):
    body = "const t = ctx.from([3]);" + read_all('ctx.grad("mul", t, t)')
    assert js(body) == [[3], [3]]


def test_gradients_pass_through_blocks_and_add_up(js):
    body = 'return ctx.tensor.add(ctx.op("user/t/scale", ctx.op("user/t/cube", x), x), x);'
    callees = block("user/t/inner", body=body), block("user/t/outer", ["user/t/inner"])
    (got,) = js(read_all('ctx.grad("user/t/outer", ctx.from([0.5, -2]))'), RULE, GRAPH, *callees)
    np.testing.assert_allclose(got, 4 * np.array([0.5, -2]) ** 3 + 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('return ctx.op("user/t/flat", x);', "only for show"),
        ("return ctx.from(ctx.read(x));", "ctx.read"),
        ('return ctx.grad("mul", x, x)[0];', "another gradient"),
    ],
)
def test_a_path_without_a_gradient_is_refused(js, body, cause):
    callees = block("user/t/inner", body=body), op("flat", "out = x")
    (problem,) = refusal(js, read_all('ctx.grad("user/t/inner", ctx.from([1]))'), *callees)
    assert problem.code == "failed" and cause in problem.message


def test_grad_out_must_match_the_output(js):
    body = read_all('ctx.vjp("user/t/cube", ctx.from([1, 2]), ctx.from([1]))')
    (problem,) = refusal(js, body, RULE)
    assert problem.code == "input" and "grad_out" in problem.message


def test_an_input_that_the_output_ignores_has_a_zero_gradient(js):
    first = script("first", "return a;", inputs=PAIR, outputs=[{"name": "out", **TENSOR}])
    assert js(read_all('ctx.grad("user/t/first", ctx.from([5]), 7)'), first) == [[1], 0]


def test_a_gradient_that_fails_its_check_is_never_used(js):
    wrong = op("cube", "out = x * x * x", gradients={"kind": "elementwise", "vjp_rule": "grad_out"})
    (problem,) = refusal(js, read_all('ctx.grad("user/t/cube", ctx.from([2]))'), wrong)
    assert problem.code == "conformance" and "user/t/cube@1" in problem.message
