import numpy as np
import pytest

import scellis

from support.authoring import FIXTURES, block, copy_of, edit
from support.closures import write_files


def classify(features, weights):
    scores = features / np.linalg.norm(features, axis=-1, keepdims=True) @ weights
    odds = np.exp(scores / (1 + np.abs(scores)))
    return odds / odds.sum(-1, keepdims=True)


@pytest.mark.parametrize("device", ["webgpu", "reference"])
def test_lock_sync_and_run_offline(user, app, device):
    assert scellis.Workspace(app).lock().changed
    assert scellis.Workspace(app, locked=True).sync().fetched == 4
    features, weights = np.random.default_rng(1).normal(size=(2, 5, 5))
    with scellis.Workspace(app / "entities", locked=True, offline=True, device=device) as workspace:
        by_name = workspace.run("user/app/classify", features=features, weights=weights)
        in_order = workspace.load("user/app/classify")(features, weights)
    assert by_name.dtype == np.float32
    np.testing.assert_array_equal(by_name, in_order)
    np.testing.assert_allclose(by_name, classify(features, weights), rtol=1e-5)


def test_a_run_fetches_pinned_content_and_writes_no_lock(user, app):
    scellis.Workspace(app).lock()
    lock = (app / "scellis.lock").read_bytes()
    write_files(app / "entities", block("user/app/new", ["user/vecs/unit", "neg"]))
    with scellis.Workspace(app) as workspace:
        np.testing.assert_allclose(workspace.run("user/app/new", x=[3, 4]), [-0.6, -0.8], rtol=1e-6)
    assert (app / "scellis.lock").read_bytes() == lock


def test_run_sees_an_edit_and_a_loaded_entity_does_not(tmp_path):
    vectors = copy_of(FIXTURES / "vectors", tmp_path)
    with scellis.Workspace(vectors, device="reference") as workspace:
        loaded = workspace.load("user/vecs/unit")
        edit(vectors / "entities/unit.js", "tensor.div", "tensor.mul")
        assert workspace.run("user/vecs/unit", x=[0, 2]).tolist() == [0, 4]
        assert loaded(x=[0, 2]).tolist() == [0, 1]
        assert loaded(x=[0, 2], attrs={"floor": 12}).tolist() == [0, 0.5]


def test_a_refusal_carries_the_errors_of_the_command(user, app):
    write_files(app / "entities", block("user/app/a", ["absent"]))
    with pytest.raises(scellis.ScellisError) as caught:
        scellis.Workspace(app).lock()
    assert caught.value.errors == user.is_refused(app, "lock")


def test_a_pack_file_publishes_like_its_workspace(stocked, tmp_path):
    library = copy_of(FIXTURES / "activations", tmp_path)
    packed = stocked.author.does(library, "pack")
    published = stocked.author.does(tmp_path, "publish", packed["path"])
    assert (published["digest"], published["created"]) == (packed["digest"], False)
    assert published["tiers"]["user/acts/softsign@1"] == "verified"
