"""A network learns scikit-learn's digits offline, with parts that another owner published."""

import runpy

import numpy as np
import pytest
from safetensors.numpy import load_file

import scellis

from support.authoring import FIXTURES, copy_of
from support.commands import User, contents, lock_of
from support.registries import running_registry


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, adapter):
    """Locked and synced, from a registry that has stopped since."""
    root = tmp_path_factory.mktemp("digits")
    parts, folder = (copy_of(FIXTURES / "digits" / each, root) for each in ("parts", "classifier"))
    runpy.run_path(str(folder / "write_data.py"))
    with running_registry(root / "data") as registry:
        User(root / "noor", registry).releases(parts)
        User(root / "omar", registry).does(folder, "sync")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(root / "omar"))
        workspace = scellis.Workspace(folder, locked=True, offline=True, device="reference")
    with workspace:
        yield workspace, registry


@pytest.fixture
def offline(classifier, monkeypatch):
    workspace, registry = classifier
    monkeypatch.setenv("SCELLIS_REGISTRY", registry)
    return workspace


def held_out_accuracy(weights, folder):
    test = load_file(folder / "entities/digits_test.safetensors")
    z = test["x"] @ weights["w1"] + weights["b1"]
    logits = (z + np.sqrt(z * z + 0.25)) / 2 @ weights["w2"] + weights["b2"]
    return (logits.argmax(1) == test["label"]).mean()


def test_it_reaches_95_percent_with_a_users_activation_and_optimizer(offline, tmp_path):
    trained = offline.train("user/omar/from_scratch", output=tmp_path / "out.safetensors")
    lock = lock_of(offline.root)
    assert (
        lock["user/noor/squareplus"]["source"] == lock["user/noor/rmsprop"]["source"] == "registry"
    )
    accuracy = held_out_accuracy(load_file(tmp_path / "out.safetensors"), offline.root)
    assert accuracy >= 0.95 and trained.metrics["accuracy"] == pytest.approx(accuracy)


def test_lora_learns_and_leaves_the_base_weights_unchanged(offline, tmp_path):
    before = contents(offline.root)
    trained = offline.train("user/omar/low_rank", output=tmp_path / "out.safetensors")
    assert contents(offline.root) == before

    base = load_file(offline.root / "entities/network.safetensors")
    low = load_file(tmp_path / "out.adapter.safetensors")
    assert low.keys() == {"w1.down", "w1.up", "w2.down", "w2.up"}
    for name in ("w1", "w2"):
        change = low[f"{name}.down"] @ low[f"{name}.up"]
        np.testing.assert_allclose(trained.weights[name] - change, base[name], atol=1e-6)
    assert all((trained.weights[name] == base[name]).all() for name in ("b1", "b2"))
    assert held_out_accuracy(base, offline.root) < 0.3
    assert held_out_accuracy(trained.weights, offline.root) > 0.85
