"""Chains of elementwise calls that run as one kernel, and small calls that run as none."""

from contextlib import closing

import numpy as np
import pytest

from scellis.engine.backward import Backward
from scellis.engine.run import Engine
from scellis.runtime.fusion import LEAST_ELEMENTS

from support.authoring import TENSOR, refusal
from support.running import elementwise_kernel, op, pin, script, with_tiers

ROUNDS = {"debug": "deterministic", "prod": "deterministic_within_tolerance"}
X = np.random.default_rng(0).normal(size=(LEAST_ELEMENTS // 512 + 1, 513)).astype(np.float32)


def port(name, dtype="f32", **fields):
    return {"name": name, "dtype": [dtype], "shape": ["..."], **fields}


def converting(stem, reference, source, target):
    ports = {"inputs": [port("x", source)], "outputs": [port("out", target)]}
    return op(stem, reference, determinism=ROUNDS, **ports)


AFFINE = op(
    "affine",
    'out = where(sign == "minus", -1, 1) * gain * x + y',
    determinism=ROUNDS,
    inputs=[port("x"), port("y")],
    attrs=[
        {"name": "gain", "type": "float", "default": 1.5},
        {"name": "sign", "type": "string", "default": "plus", "choices": ["plus", "minus"]},
    ],
)
SQUASH = op("squash", "out = tanh(x)", determinism=ROUNDS)


def chain(body, outputs=("out",), inputs=("x",)):
    """`~name(` in the body calls an op."""
    for stem in {each.partition("(")[0] for each in body.split("~")[1:]}:
        body = body.replace(f"~{stem}(", f'ctx.call("user/t/{stem}", ')
    ports = [[{"name": name, **TENSOR} for name in names] for names in (inputs, outputs)]
    return script("main", body, inputs=ports[0], outputs=ports[1])


def fused(result):
    return {call.ref for call in result.calls if (call.why or "").startswith("fused")}


@pytest.fixture
def run(device, build):
    def run(*entities, x=X, **options):
        return device.run(build(*entities), pin("main"), {"x": x}, **options)

    return run


def test_a_chain_with_attrs_and_broadcasts_fuses_when_it_is_large_and_not_in_debug(device, build):
    body = """const a = ~affine(x, row, {gain: 0.25, sign: "minus"});
              return ~affine(~squash(a), 2);"""
    closure = with_tiers(build(chain(body, inputs=("x", "row")), AFFINE, SQUASH), main="official")

    def run(x, mode):
        result = device.run(closure, pin("main"), {"x": x, "row": X[1]}, mode=mode)
        want = 1.5 * np.tanh(X[1] - 0.25 * x.astype(np.float64)) + 2
        np.testing.assert_allclose(result.outputs["out"], want, rtol=1e-5)
        return result

    prod, debug = run(X, "prod"), run(X, "debug")
    assert fused(prod) == {pin("affine"), pin("squash")}
    assert not fused(debug)
    assert not fused(run(X[:8], "prod"))
    told = [[(call.ref, call.kernel, call.trust) for call in each.calls] for each in (prod, debug)]
    assert told[0] == told[1]


def test_a_tensor_inside_a_chain_can_still_be_read(run):
    body = "const inner = ~squash(x); return {out: ~squash(inner), inner};"
    result = run(chain(body, outputs=("out", "inner")), SQUASH)
    assert fused(result) == {pin("squash")}
    np.testing.assert_allclose(result.outputs["inner"], np.tanh(X), rtol=1e-5)
    np.testing.assert_allclose(result.outputs["out"], np.tanh(np.tanh(X)), rtol=1e-5)


def test_the_steps_of_a_backward_pass_fuse(run):
    rule = {"kind": "elementwise", "vjp_rule": "grad_out * 2 * x"}
    square = op("square", "out = x * x", determinism=ROUNDS, gradients=rule)
    result = run(chain("return ~square(~square(x));"), square, backward=Backward())
    assert "user/t/square'x(f32,f32)@1" in fused(result)
    np.testing.assert_allclose(result.outputs["x"], 4 * X**3, rtol=1e-5)


def test_an_integer_between_two_calls_wraps(device, build):
    body = 'return ctx.call("user/t/real", ctx.call("user/t/square", x));'
    main = script("main", body, inputs=[port("x", "i32")], outputs=[port("out")])
    ops = (
        converting("square", "out = x * x", "i32", "i32"),
        converting("real", "out = x", "i32", "f32"),
    )
    x = (X * 1e6).astype(np.int32)
    result = device.run(build(main, *ops), pin("main"), {"x": x})
    assert fused(result) == {pin("square"), pin("real")}
    np.testing.assert_allclose(result.outputs["out"], x * x, rtol=1e-6)


def test_an_f16_between_two_calls_is_rounded(run):
    ops = converting("half", "out = x", "f32", "f16"), converting("full", "out = x", "f16", "f32")
    out = run(chain("return ~full(~half(x));"), *ops).outputs["out"]
    np.testing.assert_array_equal(out, out.astype(np.float16))


def test_a_domain_inside_a_chain_is_enforced(run):
    root = op("root", "out = sqrt(x)", determinism=ROUNDS, inputs=[port("x", domain=[0, None])])
    (problem,) = refusal(run, chain("return ~squash(~root(~squash(x)));"), root, SQUASH)
    assert "outside its domain" in problem.message


def test_an_authored_kernel_and_a_deterministic_op_run_on_their_own(run):
    listed = {"forward": [{"id": "user/t/twice_wgsl"}]}
    twice = op("twice", "out = 2 * x", determinism=ROUNDS, kernels=listed)
    twice["twice_wgsl.wgsl"] = elementwise_kernel("2.0 * x[i]")
    body = "return ~squash(~third(~squash(~twice(~squash(x)))));"
    result = run(chain(body), twice, op("third", "out = x / 3"), SQUASH)
    assert not fused(result)
    assert "user/t/twice_wgsl" in {call.kernel for call in result.calls}


def test_the_parts_run_when_the_chain_fails_its_proof(run):
    """Nothing can be shown of a chain whose result is always the same."""
    below = op("below", "out = -abs(x)", determinism=ROUNDS)
    above = op("above", "out = max(x, 0)", determinism=ROUNDS)
    result = run(chain("return ~above(~below(x));"), below, above)
    assert not fused(result)
    assert not result.outputs["out"].any()
    assert {call.kernel for call in result.calls} == {None, "generated"}


def test_auto_gives_a_small_call_to_the_oracle_on_a_software_adapter(adapter, device, build, home):
    if "llvmpipe" not in adapter.adapter:
        pytest.skip("the best adapter may be a real one")
    closure = build(SQUASH)
    with closing(Engine("auto", receipts=home / "receipts")) as auto:
        small = auto.run(closure, pin("squash"), {"x": X[0]})
        assert not list(home.glob("receipts/*"))
        large = auto.run(closure, pin("squash"), {"x": X[:8]})
        assert list(home.glob("receipts/*"))
    named = device.run(closure, pin("squash"), {"x": X[0]})
    kernels = [each.calls[0].kernel for each in (small, large, named)]
    assert kernels == ["reference", "generated", "generated"]
    assert "software adapter" in small.calls[0].why and not small.notes
    np.testing.assert_allclose(small.outputs["out"], np.tanh(X[0]), rtol=1e-6)
