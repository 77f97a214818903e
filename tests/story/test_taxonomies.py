"""Every taxonomy: authored with `new`, checked, published, locked elsewhere, and used offline."""

from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

import scellis
from scellis.authoring.scaffolding import init
from scellis.engine.pictures import picture_of
from scellis.entities.roles.table import TAXONOMIES
from scellis.entities.schema.records import PLAIN_TAXONOMIES
from scellis.packs.keys import new_key

from support.authoring import refusal
from support.registries import running_registry

DRIVER_LISTS = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES")
X = np.array([[1, -2, 4], [0.5, 0, 3]], dtype=np.float32)
PADDED = np.pad(X, [(0, 0), (1, 1)], mode="edge")
JUDGED = {"prediction": X, "target": X * 3}

# By the last part of a taxonomy: the inputs of its skeleton, and its first output for them.
CALLS = {
    "elementwise": ({"x": X}, X / (1 + abs(X))),
    "reduction": ({"x": X}, (X * X).sum(-1)),
    "normalization": ({"x": X}, X / np.sqrt((X * X).mean(-1, keepdims=True))),
    "scan": ({"x": X}, X.cumsum(-1)),
    "contraction": ({"a": X, "x": X[0]}, X @ X[0]),
    "stencil": ({"x": X}, (PADDED[:, :-2] + 2 * X + PADDED[:, 2:]) / 4),
    "layout": ({"x": X}, X[:, ::-1]),
    "function": ({"x": X}, X - X.mean(-1, keepdims=True)),
    "composite": ({"x": X}, np.exp(X) / np.exp(X).sum(-1, keepdims=True)),
    "reducer": ({"x": X}, X.max()),
    "loss": (JUDGED, np.sqrt(4 * X * X + 1).mean() - 1),
    "metric": (JUDGED, 8),
    "optimizer": (
        {"param": X, "grad": X, "lr": 0.5, "step": 1, "squares": np.ones_like(X)},
        X - 0.5 * X / np.sqrt(1 + X * X),
    ),
    "scheduler": ({"lr": 2, "done": 1, "total": 4}, 1.5),
    "adapter": ({"weight": X, "gain": X[0]}, X * X[0]),
    "aggregation": ({"updates": X, "counts": [1, 1]}, X.clip(-1, 1).mean(0)),
}


def use_kernel(bob, pin):
    with scellis.Workspace(bob.workspace.root, locked=True, offline=True) as on_device:
        result = on_device.load("neg").execute({"x": X}, {})
    assert [f"{call.kernel}@1" for call in result.calls] == [pin]
    assert_allclose(result.outputs["out"], -X)


def use_gradient(bob, pin):
    found = bob.workspace.grad("user/ada/gradient_op", x=X)["x"]
    assert_allclose(found, 1 / (1 + abs(X)) ** 2, rtol=1e-5)


def use_recipe(bob, pin):
    trained = bob.workspace.train(pin)
    assert trained.losses[-1] < trained.losses[0] / 2 and trained.metrics["accuracy"] > 0.8


def use_model(bob, pin):
    weights, x = load_file(bob.written / "model.safetensors"), X.T @ X[:, [0, 1, 2, 0]]
    expected = x @ weights["linear.weight"] + weights["linear.bias"]
    assert_allclose(bob.workspace.run(pin, x=x), expected, rtol=1e-5)


def use_dataset(bob, pin):
    found = bob.workspace.run(pin, {"split": "test"})
    np.testing.assert_equal(found, load_file(bob.written / "dataset_test.safetensors"))


def use_codec(bob, pin):
    data = bob.workspace.run("user/ada/codec_encoder", x=X[0])
    assert data == X[0].astype("<f4").tobytes()
    assert_allclose(bob.workspace.run(pin, data=data), X[0])


def use_connector(bob, pin):
    (path := bob.workspace.root / "table.csv").write_text("1,-2,4\n0.5,0,3\n")
    assert refusal(bob.workspace.run, pin, path=str(path))[0].code == "consent"
    with offline(bob.workspace.root, allow=f"fs.read={path.parent}") as allowed:
        assert_allclose(allowed.run(pin, path=str(path)), X)


def use_viewer(bob, pin):
    picture = picture_of(bob.workspace.load(pin).execute({"x": X[0]}, {}).outputs)
    assert [bar.get("width") for bar in ElementTree.fromstring(picture.data)] == [
        "100",
        "200",
        "400",
    ]


USES = {
    "kernel": use_kernel,
    "gradient": use_gradient,
    "recipe": use_recipe,
    "model": use_model,
    "dataset": use_dataset,
    "codec": use_codec,
    "connector": use_connector,
    "viewer": use_viewer,
}


def use(bob, kind, pin):
    if kind in USES:
        return USES[kind](bob, pin)
    inputs, expected = CALLS[kind]
    outputs = bob.workspace.load(pin).execute(inputs, {}).outputs
    return assert_allclose(next(iter(outputs.values())), expected, rtol=1e-5)


def kind_of(taxonomy):
    return taxonomy.rpartition(".")[2]


def offline(root, **options):
    return scellis.Workspace(root, locked=True, offline=True, device="reference", **options)


@pytest.fixture(scope="module")
def world(adapter, tmp_path_factory):
    """Ada publishes one Pack. Bob, in a home of his own, locks it and forks; the registry stops."""
    folder = tmp_path_factory.mktemp("taxonomies")
    # Without an adapter the registry doesn't repeat Ada's proofs, which would double the time.
    blind = dict.fromkeys(DRIVER_LISTS, str(folder / "none.json"))
    with (
        pytest.MonkeyPatch.context() as patch,
        running_registry(folder / "data", env=blind) as registry,
    ):
        patch.setenv("SCELLIS_REGISTRY", registry)
        patch.setenv("SCELLIS_HOME", str(folder / "ada-home"))
        init(folder / "ada", "ada/all")
        new_key(folder / "ada-home", "ada")
        with scellis.Workspace(folder / "ada") as author:
            pins = {each: author.new(each, kind_of(each)).pin for each in TAXONOMIES}
            checked = author.check()
            author.lock()
            author.publish()
        patch.setenv("SCELLIS_HOME", str(folder / "bob-home"))
        init(folder / "bob", "bob/app")
        with scellis.Workspace(folder / "bob") as bob:
            bob.add(*pins.values())
            forks = {each: bob.fork(pins[each]).pin for each in pins.keys() - PLAIN_TAXONOMIES}
            locked = bob.lock().entities
            bob.sync()
    return SimpleNamespace(
        folder=folder, registry=registry, pins=pins, checked=checked, forks=forks, locked=locked
    )


@pytest.fixture(scope="module")
def opened(world):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(world.folder / "bob-home"))
        with offline(world.folder / "bob") as workspace:
            yield workspace


@pytest.fixture
def as_bob(world, opened, monkeypatch):
    monkeypatch.setenv("SCELLIS_HOME", str(world.folder / "bob-home"))
    monkeypatch.setenv("SCELLIS_REGISTRY", world.registry)
    return SimpleNamespace(workspace=opened, written=world.folder / "ada/entities")


@pytest.mark.parametrize("taxonomy", TAXONOMIES)
def test_it_is_authored_checked_published_locked_and_used(world, as_bob, taxonomy):
    pin = world.pins[taxonomy]
    entry = world.locked[pin]
    assert pin in world.checked
    assert (entry.source, entry.pack) == ("registry", "ada/all@1")
    has_body = (as_bob.written / f"{kind_of(taxonomy)}.js").exists()  # It has no proof to re-run.
    assert entry.trust in (["community"] if has_body else ["community", "verified"])
    use(as_bob, kind_of(taxonomy), pin)


@pytest.mark.parametrize("taxonomy", [each for each in TAXONOMIES if each not in PLAIN_TAXONOMIES])
def test_a_fork_of_a_role_works_as_its_origin_does(world, as_bob, taxonomy):
    assert world.locked[world.forks[taxonomy]].is_local
    use(as_bob, kind_of(taxonomy), world.forks[taxonomy])
