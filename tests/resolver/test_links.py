"""What an entity says of those that it uses, held against them by `lock`."""

import json

import pytest

from scellis.resolver.gradient_rules import (
    gradient_holders,
    served_by,
    with_derived_ops,
    with_gradient,
)

from support.authoring import TENSOR, block, block_record, refusal
from support.closures import closure_from
from support.registries import refused

KERNEL = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  if (id.x < params.outNumel) { out[id.x] = 2.0 * x[id.x]; }
}
"""
UNBOUND = KERNEL.replace("@binding(1)", "@binding(5)")
NONE = {"kind": "none", "reason": "A test"}


def ports(*names):
    return [{"name": name, **TENSOR} for name in names]


def record(name, taxonomy, **fields):
    head = {"name": f"user/ada/{name}", "version": 1, "summary": "A test", "taxonomy": taxonomy}
    return {f"{name}.yaml": json.dumps(head | fields, indent=1)}


def op(**fields):
    usual = {"inputs": ports("x"), "outputs": ports("out"), "tolerance": {"class": "tight"}}
    usual |= {"determinism": {"prod": "deterministic"}, "gradients": NONE}
    return record("twice", "webir.op.elementwise", **usual | fields) | {"twice.ref": "out = 2 * x"}


def kernel(source=KERNEL, **fields):
    return record("fast", "webir.kernel", **fields) | {"fast.wgsl": source}


def override(source=KERNEL, implements="user/ada/twice", **fields):
    return kernel(source, implements=implements, when={"dtype": "f32"}, **fields)


def listing(*kernels):
    return op(kernels={"forward": [{"id": f"user/ada/{name}"} for name in kernels]})


def composite(*graph, name="net", inputs=("x",), outputs=("out",), effects=(), **fields):
    signature = {"inputs": ports(*inputs), "outputs": ports(*outputs), "effects": effects}
    return record(name, "webir.block.composite", graph=graph, **signature, **fields)


def node(id, call, *inputs, **attrs):
    return {"id": id, "call": call, "inputs": inputs, "attrs": attrs}


def backward(inputs=("x", "grad_out"), outputs=("grad_x",), **fields):
    nodes = (node(name, "add", inputs[1], inputs[1]) for name in outputs)
    return composite(*nodes, name="back", inputs=inputs, outputs=outputs, **fields)


def rule(implements="user/ada/twice", **fields):
    return record("rule", "webir.gradient", implements=implements, **fields)


WITH_BACKWARD = op(gradients={"kind": "graph", "block": "user/ada/back"})
PAIR = block("user/ada/pair", body="return { a: x, b: x };", outputs=ports("a", "b"))
BY_BLOCK = op() | rule(block="user/ada/back")
A_BODY = {
    "back.yaml": json.dumps(
        block_record("user/ada/back", inputs=ports("x", "grad_out"), outputs=ports("grad_x"))
    ),
    "back.js": "return grad_out;",
}
SOUND = {
    "listed": listing("fast") | kernel(),
    "override": op() | override(),
    "outputs": PAIR | composite(node("p", "user/ada/pair", "x"), node("out", "add", "p.a", 1)),
    "attrs": composite(
        node("out", "softmax", "x", axis="$at"), attrs=[{"name": "at", "type": "int", "default": 0}]
    ),
    "backward": WITH_BACKWARD | backward(),
    "rule": op() | rule(vjp_rule="grad_out * twice'(x)"),
    "rule by input": op() | rule(vjp_rule={"x": "2 * grad_out"}),
    "rule by block": BY_BLOCK | backward(),
}
WRONG = {
    "can't be called": op() | override() | block("user/ada/top", ["user/ada/fast"]),
    "but is given 1": block("user/ada/top", ["add"]),
    "but is given 2": composite(node("out", "exp", "x", "x")),
    "'p' is not one output": PAIR
    | composite(node("p", "user/ada/pair", "x"), node("out", "exp", "p")),
    "'p.c' is not one output": PAIR
    | composite(node("p", "user/ada/pair", "x"), node("out", "exp", "p.c")),
    "'out' is not one output": PAIR | composite(node("out", "user/ada/pair", "x")),
    "no such attr": composite(node("out", "softmax", "x", axes=0)),
    "axis": composite(node("out", "softmax", "x", axis="last")),
    "attrs.axis": composite(node("out", "softmax", "x", axis=[0.5])),
    "function, not an op": PAIR | override(implements="user/ada/pair"),
    "pair@1 must be a kernel": listing("pair") | PAIR,
    "fast@1 must be a kernel": listing("fast") | override(implements="exp"),
    "already listed": listing("fast", "fast") | kernel(),
    "fast.wgsl:3": listing("fast") | kernel(UNBOUND),
    "fast.wgsl": op() | override(UNBOUND),
    "fast.yaml": op() | override(dispatch=["nowhere"]),
    "twice.yaml": op(kernels={"forward": [{"id": "user/ada/fast", "dispatch": ["nowhere"]}]})
    | kernel(),
    "either `where` or `outside`": op() | override(skips=[{"reason": "A test"}]),
    "not a codec from tensors to bytes": PAIR
    | block(
        "user/ada/read",
        taxonomy="webir.data.codec",
        inputs=[{"name": "x", "type": "bytes"}],
        encoder="user/ada/pair",
    ),
    "back is not in this workspace": WITH_BACKWARD,
    "must be a composite": WITH_BACKWARD | A_BODY,
    "without effects": WITH_BACKWARD | backward(effects=["clock"]),
    "must take the inputs x, grad_out": WITH_BACKWARD | backward(("grad_out", "x")),
    "one output for each input": WITH_BACKWARD | backward(outputs=("a", "b")),
    "which the op doesn't": WITH_BACKWARD
    | backward(attrs=[{"name": "k", "type": "int", "default": 1}]),
    "pair@1 is a webir.block.function": PAIR | rule("user/ada/pair", vjp_rule="grad_out"),
    "a gradient of its own": rule("exp", vjp_rule="grad_out"),
    "in that order": BY_BLOCK | backward(("grad_out", "x")),
    "nowhere": op() | rule(vjp_rule="grad_out * nowhere"),
    "backward `block` instead": rule("user/ada/twice", vjp_rule="grad_out")
    | record(
        "twice",
        "webir.op.reduction",
        inputs=[{"name": "x", "dtype": ["f32"], "shape": ["N"]}],
        outputs=[{"name": "out", "dtype": ["f32"], "shape": []}],
        tolerance={"class": "standard"},
        determinism={"prod": "deterministic"},
        gradients=NONE,
    )
    | {"twice.ref": "out[] = sum[n](x[n])"},
}


@pytest.mark.parametrize("case", SOUND)
def test_what_is_true_resolves(case, tmp_path):
    stems = {name.partition(".")[0] for name in SOUND[case]}
    assert {f"user/ada/{stem}@1" for stem in stems} <= closure_from(
        tmp_path, SOUND[case]
    ).nodes.keys()


@pytest.mark.parametrize("cause", WRONG)
def test_what_is_untrue_is_refused(cause, tmp_path):
    problems = refusal(closure_from, tmp_path, WRONG[cause])
    assert any(cause in f"{x.file}:{x.line}: {x.message}; {x.hint}" for x in problems), problems


@pytest.mark.parametrize(("case", "kind"), [("rule", "elementwise"), ("rule by block", "graph")])
def test_a_rule_gives_its_op_a_gradient(case, kind, tmp_path):
    closure = closure_from(tmp_path, SOUND[case])
    (holder,) = gradient_holders(closure, "user/ada/twice@1")
    served = served_by(closure, holder)
    assert (holder, served.pin) == ("user/ada/rule@1", "user/ada/twice@1")
    assert with_gradient(served.as_op, closure.nodes[holder].entity).gradients.kind == kind


def test_an_op_holds_its_own_gradient_or_is_refused(tmp_path):
    closure = closure_from(tmp_path, op(), also=["exp"])
    exp = served_by(closure, "core/exp@1")
    assert gradient_holders(closure, exp.pin) == [exp.pin]
    assert with_gradient(exp.as_op, exp) == exp.as_op
    with refused("failed", "has no gradient: 'A test'"):
        gradient_holders(closure, "user/ada/twice@1")


def test_derived_ops_are_not_listed_and_no_other_pin_is_made_up(tmp_path):
    closure = closure_from(tmp_path, op())
    nodes = with_derived_ops(closure).nodes
    assert (len(nodes), dict(nodes)) == (1, closure.nodes)
    assert nodes.get("user/ada/other@1") is None
