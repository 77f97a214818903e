"""The workspace's kernel, then an installed Pack's, then the builtin; and the reason given."""

import numpy as np

import scellis
from scellis.authoring.scaffolding import init

from support.authoring import copy_of, edit


def workspace_with_a_kernel(folder, owner):
    init(folder, f"{owner}/kernels")
    scellis.Workspace(folder).new("kernel", "negate")
    return folder


def winner(user, folder):
    ran = user.does(folder, "run", "neg", "-i", "x=[1, -2]", "--device", "webgpu")
    assert ran["outputs"]["out"]["data"] == [-1, 2]
    (call,) = ran["calls"]
    (ranked,) = [
        each for each in user.does(folder, "info", "neg")["kernels"] if "f32" in each["wins"]
    ]
    assert ranked["kernel"] == call["kernel"] and call["why"].startswith(ranked["why"])
    return call["kernel"], ranked["source"], call["why"]


def test_the_order_of_overrides(user, tmp_path):
    user.releases(workspace_with_a_kernel(tmp_path / "vendor", "fast"))
    app = tmp_path / "app"
    init(app, "app/app")
    assert winner(user, app)[:2] == ("generated", "generated")

    user.does(app, "add", "user/fast/negate")
    kernel, source, why = winner(user, app)
    assert (kernel, source) == ("user/fast/negate", "installed") and "fast/kernels@1" in why

    user.does(app, "new", "kernel", "own")
    assert winner(user, app)[:2] == ("user/app/own", "workspace")

    edit(app / "entities/own.wgsl", "-x[id.x]", "x[id.x]")
    kernel, _, why = winner(user, app)
    assert kernel == "user/fast/negate" and "passed over" in why and "user/app/own" in why


def test_the_stencil_example_serves_matmul_in_its_workspace_only(shared, adapter, tmp_path):
    stencil = copy_of(shared / "examples/stencil", tmp_path)
    a, b = np.random.default_rng(6).normal(size=(2, 3, 37, 37))
    with scellis.Workspace(stencil) as here, scellis.Workspace(tmp_path) as elsewhere:
        assert all(receipt.passed for receipt in here.prove())
        grid = here.load("user/sam/laplacian").execute({"x": a[0]}, {})
        products = [each.load("matmul").execute({"a": a, "b": b}, {}) for each in (here, elsewhere)]
    x = a[0]
    laplacian = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]
    np.testing.assert_allclose(grid.outputs["out"], laplacian, atol=1e-5)
    assert grid.calls[0].kernel == "user/sam/laplacian_f32"
    tiled, builtin = (each.calls[0].kernel for each in products)
    assert tiled == "user/sam/matmul_tiled" and not builtin.startswith("user/")
    for product in products:
        np.testing.assert_allclose(product.outputs["out"], a @ b, atol=1e-4)
