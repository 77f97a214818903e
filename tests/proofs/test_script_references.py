import json

import numpy as np
import pytest

from scellis.entities.roles.skeletons import skeleton

from support.authoring import block, refusal
from support.commands import User
from support.registries import running_registry
from support.workshop import workshop

KERNEL = skeleton("webir.kernel", "user/ada/k")["k.wgsl"].replace("-x[id.x]", "{}", 1)
SOFTSIGN = "return x / (1 + Math.abs(x));"
LISTED = {"kernels": {"forward": [{"id": "user/ada/soft_f32"}]}}


def port(name, *shape, dtype="f32", **fields):
    return {"name": name, "dtype": [dtype], "shape": list(shape), **fields}


def op(script=SOFTSIGN, rule=None, **fields):
    gradients = {"kind": "elementwise", "vjp_rule": rule}
    record = {
        "name": "user/ada/soft",
        "version": 1,
        "summary": "An op",
        "taxonomy": "webir.op.elementwise",
        "inputs": [port("x", "...")],
        "outputs": [port("out", "...")],
        "tolerance": {"class": "standard"},
        "determinism": {"prod": "deterministic"},
        "gradients": gradients if rule else {"kind": "none", "reason": "None is needed"},
    }
    return {"soft.yaml": json.dumps(record | fields, indent=1), "soft.ref.js": script}


def kernel(one="1.0"):
    return {"soft_f32.wgsl": KERNEL.replace("{}", f"x[id.x] / ({one} + abs(x[id.x]))")}


@pytest.fixture
def author(tmp_path):
    with workshop(tmp_path) as write:
        yield write


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (op() | {"soft.ref": "out = x"}, "has two references"),
        (op("return ctx.tensor.neg(x);"), "a reference has no `ctx`"),
        (op("return ctx.random();"), "a reference has no `ctx`"),
        (op("return (x;"), "syntax error"),
        (op(rule="grad_out * soft'(x)"), "no symbolic derivative"),
        (op(inputs=[port("new", "...")]), "reserved"),
        (op(inputs=[port("x", "...", "attrs")]), "reserved"),
    ],
)
def test_the_check_refuses(author, files, words):
    (problem,) = refusal(author(files).check)
    assert problem.code == "record" and words in problem.message and problem.line


def test_it_sees_rows_shapes_and_attrs_and_has_no_generated_kernel(author):
    script = """
    const sums = x.map((row) => row.reduce((sum, value, k) => sum + value * w[k], bias ?? 0));
    return { sums: sums.map((sum) => sum * attrs.gain), size: M * K };
    """
    files = op(
        script,
        inputs=[port("x", "...", "M", "K"), port("w", "K"), port("bias", optional=True)],
        outputs=[port("sums", "...", "M"), port("size", "...", dtype="i32")],
        attrs=[{"name": "gain", "type": "float", "default": 2}],
    )
    x, w = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.float32([1, -1, 0.5, 3])
    x[0, 0, 0] = -np.inf
    result = author(files).load("user/ada/soft").execute({"x": x, "w": w}, {})
    assert [call.kernel for call in result.calls] == ["reference"] and not result.notes[1:]
    assert result.outputs["sums"].tolist() == (2 * (x * w).sum(-1)).tolist()
    assert result.outputs["size"].tolist() == [12, 12]


def test_a_faulty_script_is_refused_at_its_line(author):
    script = """if (x === 1) return Date.now();
    if (x === 2) return [x];
    if (x === 3) return (globalThis.kept = x);
    return Math.random();"""
    loaded = author(op(script), device="reference").load("user/ada/soft")
    faults = {
        1: ("Date", 1),
        2: ("out as a number", None),
        3: ("extensible", 3),
        4: ("function", 4),
    }
    for x, (words, line) in faults.items():
        (problem,) = refusal(loaded.execute, {"x": [x]}, {})
        assert (problem.code, problem.line) == ("failed", line) and words in problem.message
        assert problem.file.endswith("soft.ref.js")


def test_a_wrong_kernel_and_a_wrong_rule_fail_against_it(author, adapter):
    workspace = author(op(rule="1.01 * grad_out * (1 - abs(out)) ** 2", **LISTED) | kernel("1.01"))
    forward, gradient = refusal(workspace.prove)
    assert "soft::forward[" in forward.message and "soft::gradient[" in gradient.message


def test_it_stops_at_community_while_a_reducer_is_verified(author, tmp_path, home, adapter):
    body = 'return ctx.grad("user/ada/soft", x)[0];'
    files = op(rule="grad_out * (1 - abs(out)) ** 2", **LISTED) | kernel()
    author(files | block("user/ada/slope", body=body) | skeleton("webir.reducer", "user/ada/top"))
    with running_registry(tmp_path / "registry") as registry:
        ada = User(home, registry)
        published = ada.releases(tmp_path)
        tiers = {pin.removeprefix("user/ada/"): tier for pin, tier in published["tiers"].items()}
        assert tiers.pop("top@1") == "verified"
        assert tiers == dict.fromkeys(["soft@1", "soft_f32@1", "slope@1"], "community")
        for pin in ("user/ada/soft@1", "user/ada/soft_f32@1"):
            assert "has a JavaScript reference" in published["notes"][pin]

        (folder := tmp_path / "bob").mkdir()
        (folder / "scellis.toml").write_text(
            '[requires]\n"user/ada/slope" = 1\n"user/ada/top" = 1\n'
        )
        bob = User(tmp_path / "bob-home", registry)
        bob.does(folder, "lock")
        slope = bob.does(folder, "run", "user/ada/slope", "-i", "x=[1, -3]")
        assert slope["outputs"]["out"]["data"] == [0.25, 0.0625]
        top = bob.does(
            folder, "run", "user/ada/top", "-i", "x=[[1, 5], [7, 2]]", "--attr", "axis=0"
        )
        assert top["outputs"]["out"]["data"] == [7, 5]
