"""A gradient for someone else's op: written, proven, published, required and overridden."""

import scellis
from scellis.authoring.scaffolding import init
from scellis.engine.backward import Backward

from support.authoring import refusal
from support.closures import write_files
from support.running import op

RULE = """
name: user/{owner}/slope
version: 1
summary: The gradient of cube
taxonomy: webir.gradient
implements: user/kai/cube
vjp_rule: "{rule}"
"""


def workspace(folder, owner, files):
    init(folder / owner, f"{owner}/cubes")
    write_files(folder / owner / "entities", files)
    return folder / owner


def served_by(folder):
    with scellis.Workspace(folder, device="reference") as opened:
        assert opened.grad("user/kai/cube", x=[1, 2])["x"].tolist() == [3, 12]
        return opened.load("user/kai/cube").execute({"x": [1]}, {}, Backward()).calls[0]


def test_the_workspace_s_rule_comes_before_a_required_one(user, tmp_path):
    cube = {k: v.replace("user/t/", "user/kai/") for k, v in op("cube", "out = x * x * x").items()}
    user.releases(workspace(tmp_path, "kai", cube))
    slope = {"slope.yaml": RULE.format(owner="noor", rule="grad_out * cube'(x)")}
    user.releases(workspace(tmp_path, "noor", slope))

    app = workspace(tmp_path, "app", {})
    user.does(app, "add", "user/kai/cube")
    with scellis.Workspace(app, device="reference") as opened:
        (problem,) = refusal(opened.grad, "user/kai/cube", x=[1])
    assert "has no gradient" in problem.message

    user.does(app, "add", "user/noor/slope")
    call = served_by(app)
    assert (call.ref, call.trust) == ("user/noor/slope@1", "verified")

    write_files(app / "entities", {"slope.yaml": RULE.format(owner="app", rule="3*x*x*grad_out")})
    call = served_by(app)
    assert (call.ref, call.trust) == ("user/app/slope@1", "unverified")
