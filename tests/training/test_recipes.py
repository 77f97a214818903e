"""The trainer, on the linear classifier that `scellis new recipe` writes."""

import json
import xml.etree.ElementTree as ET
from contextlib import contextmanager

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import scellis
from scellis.training.files import encode_weights

from support.authoring import refusal
from support.commands import User, contents

RECIPE = "user/me/variant"
FIELDS = {
    "name": RECIPE,
    "version": 1,
    "summary": "A recipe",
    "taxonomy": "webir.train.recipe",
    "model": "user/me/fit_model",
    "dataset": "user/me/fit_dataset",
    "target": "label",
    "loss": "cross_entropy",
    "optimizer": "sgd",
    "metrics": ["accuracy"],
    "lr": 0.5,
    "epochs": 2,
    "batch_size": 96,
}


@pytest.fixture(scope="module")
def entities(workspace, folder):
    for role in ("recipe", "optimizer", "scheduler", "adapter", "aggregation"):
        workspace.new(role, "fit" if role == "recipe" else role)
    return folder / "entities"


@pytest.fixture
def train(workspace, entities):
    def trained(options=None, **fields):
        (entities / "variant.yaml").write_text(json.dumps(FIELDS | fields))
        return workspace.train(RECIPE, **options or {})

    return trained


@pytest.fixture
def data(entities):
    """The training split, which a test may rewrite."""
    path = entities / "fit_dataset_train.safetensors"
    before = path.read_bytes()
    yield load_file(path), lambda columns: save_file(columns, path)
    path.write_bytes(before)


def descended(weight, bias, x, labels, lr):
    """One step of plain gradient descent, and the loss before it."""
    shares = np.exp(x @ weight + bias)
    shares /= shares.sum(1, keepdims=True)
    error = (shares - np.eye(3)[labels]) / len(x)
    loss = -np.log(shares[np.arange(len(x)), labels]).mean()
    return weight - lr * x.T @ error, bias - lr * error.sum(0), loss


def first_weights(entities):
    stored = load_file(entities / "fit_model.safetensors")
    return stored["linear.weight"], stored["linear.bias"]


def test_steps_follow_the_gradient_at_the_scheduled_rate(train, entities, data):
    trained = train(scheduler="user/me/scheduler")
    (weight, bias), columns = first_weights(entities), data[0]
    for step, lr in enumerate([0.5, 0.25]):
        weight, bias, loss = descended(weight, bias, columns["x"], columns["label"], lr)
        assert trained.losses[step] == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(trained.weights["linear.weight"], weight, atol=1e-6)
    test = load_file(entities / "fit_dataset_test.safetensors")
    right = (test["x"] @ weight + bias).argmax(1) == test["label"]
    assert trained.metrics["accuracy"] == pytest.approx(right.mean())


def test_the_seed_decides_a_run_with_a_users_optimizer(train):
    fields = {"optimizer": "user/me/optimizer", "batch_size": 40}
    first, again, other = train(**fields), train(**fields), train(**fields, seed=1)
    assert first.losses == again.losses != other.losses and len(first.losses) == 6
    assert (first.weights["linear.weight"] == again.weights["linear.weight"]).all()
    assert first.losses[-1] < first.losses[0] / 2


def test_only_the_named_weights_change(train, entities):
    trained, (weight, bias) = train(weights=["*.bias"]), first_weights(entities)
    assert (trained.weights["linear.weight"] == weight).all()
    assert (trained.weights["linear.bias"] != bias).all()


def test_a_users_adapter_takes_the_weights_that_fit_it(train, entities):
    trained, (weight, _) = train(adapter="user/me/adapter"), first_weights(entities)
    ((name, gain),) = trained.adapter.items()
    assert name == "linear.weight.gain" and (gain != 1).all()
    assert (trained.weights["linear.weight"] == weight * gain).all()


def test_clients_are_weighted_by_their_examples(train, entities, data):
    trained = train({"clients": 5}, aggregation="weighted_mean", epochs=1)
    # With one full batch each, that is one step on all of the data; 5 doesn't divide its 96 rows.
    weight, _, _ = descended(*first_weights(entities), data[0]["x"], data[0]["label"], 0.5)
    np.testing.assert_allclose(trained.weights["linear.weight"], weight, atol=1e-6)
    assert len(trained.losses) == 5


def test_a_median_survives_a_poisoned_client_and_a_mean_does_not(train, data):
    columns, rewrite = data
    columns["x"][:24] *= 100
    columns["label"][:24] = (columns["label"][:24] + 1) % 3
    rewrite(columns)
    fields = {"clients": 4, "partition": "consecutive", "epochs": 4}
    assert train(aggregation="coordinate_median", **fields).metrics["accuracy"] > 0.85
    assert train(aggregation="weighted_mean", **fields).metrics["accuracy"] < 0.4


def test_a_loss_that_turns_nan_is_refused_and_writes_nothing(train, data, tmp_path):
    columns, rewrite = data
    columns["x"][7, 0] = np.nan
    rewrite(columns)
    (problem,) = refusal(train, {"output": tmp_path / "out.safetensors"})
    assert problem.code == "failed" and "is NaN at step 1 of 2" in problem.message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "fields", "code", "said"),
    [
        ({"clients": 2}, {}, "input", "no way to combine"),
        ({"clients": 0}, {}, "input", "an integer from 1"),
        ({"clients": 97}, {"aggregation": "user/me/aggregation"}, "input", "has 96 examples"),
        ({"output": "weights.npy"}, {}, "input", "can't be written here"),
        ({}, {"weights": ["conv*"]}, "input", "matches no weight"),
        ({}, {"weights": ["*.bias"], "adapter": "lora"}, "input", "for 'linear.bias'"),
        ({}, {"epochs": 2**24 + 1}, "limit", "16,777,217 steps"),
        ({}, {"loss": "mse"}, "input", "in node 'loss' of user/me/variant@1"),
    ],
)
def test_refusals(train, options, fields, code, said):
    problem = refusal(train, options, **fields)[0]
    assert problem.code == code and said in problem.message


def test_only_a_recipe_can_be_trained(workspace):
    assert "not a webir.train.recipe" in refusal(workspace.train, "adamw")[0].message


def test_the_command_writes_weights_and_a_plot_beside_the_entities(workspace, entities, tmp_path):
    workspace.lock()
    before, me = contents(entities), User(tmp_path.parent / "training-home", "http://127.0.0.1:9")
    options = ["--locked", "--offline", "--device", "reference", "--clients", "2"]
    report = me.does(entities.parent, "train", "user/me/fit", *options)
    assert report["files"] == ["trained/fit.safetensors", "trained/fit.svg"]
    assert len(report["losses"]) == 40 and report["metrics"]["accuracy"] > 0.85
    weights, plot = (entities.parent / each for each in report["files"])
    assert load_file(weights).keys() == {"linear.weight", "linear.bias"}
    assert "user/me/fit@1" in "".join(ET.parse(plot).getroot().itertext())
    assert contents(entities) == before


def test_a_parts_effect_needs_consent_before_any_step(train, entities):
    record = (entities / "scheduler.yaml").read_text().replace("me/scheduler", "me/jitter")
    (entities / "jitter.yaml").write_text(record.replace("effects: []", "effects: [random]"))
    (entities / "jitter.js").write_text("return ctx.read(lr) * ctx.random();")
    (problem,) = refusal(train, scheduler="user/me/jitter")
    assert problem.code == "consent" and f"{RECIPE}@1 -> user/me/jitter@1" in str(problem)

    questions = []
    with scellis.Workspace(
        entities, device="reference", ask=lambda text: questions.append(text) or "y"
    ) as asking:
        assert len(asking.train(RECIPE).losses) == 2 and len(questions) == 1


def test_a_weight_that_is_given_gets_a_gradient(workspace, entities):
    x, (weight, _) = np.arange(8, dtype=np.float32).reshape(2, 4), first_weights(entities)
    found = workspace.load("user/me/fit_model").vjp({"x": x, "weights.linear.weight": weight})
    assert (found["weights.linear.weight"] == x.T @ np.ones((2, 3))).all()


@pytest.fixture
def with_weights(entities):
    """Adds tensors to the model's file, and gives its path."""
    path = entities / "fit_model.safetensors"
    before, weights = path.read_bytes(), load_file(path)

    def add(bfloats=(), **tensors):
        path.write_bytes(encode_weights(weights | tensors, bfloats, {}))
        return path

    yield add
    path.write_bytes(before)


def test_what_is_not_trained_is_copied_byte_for_byte(train, with_weights, tmp_path):
    extra = {"seed": np.array([2**40]), "wide": np.array([0.1]), "brain": np.float32([1.5, -2])}
    stored = dict(safetensors.deserialize(with_weights(["brain"], **extra).read_bytes()))
    train({"output": (output := tmp_path / "out.safetensors")}, weights=["linear.*"])
    written = dict(safetensors.deserialize(output.read_bytes()))
    assert all(written[name] == stored[name] for name in extra)
    assert written["brain"] == {"dtype": "BF16", "shape": [2], "data": b"\xc0\x3f\x00\xc0"}


def test_a_statistic_or_an_f16_weight_that_the_model_reads(train, with_weights, entities):
    with_weights(**{"norm.running_mean": np.float32([1, 0, 0]), "half": np.float16([1])})
    with shifted(entities, 'weights["norm.running_mean"]'):
        trained, named = train(), train(weights=["*"])
    assert trained.weights["norm.running_mean"].tolist() == [1, 0, 0]
    assert trained.notes == ["only f32 weights train, so half stayed frozen"]
    assert named.weights["norm.running_mean"][0] != 1


def test_each_tensor_counts_its_own_steps(train, with_weights, entities):
    """Adam's first step is as long as the rate. Only the last, smaller batch reaches `rare`."""
    with_weights(rare=np.float32([0, 0, 0]))
    with shifted(entities, "x.shape[0] < 40 ? weights.rare : 0"):
        trained = train(optimizer="adamw", epochs=1, batch_size=40)
    np.testing.assert_allclose(abs(trained.weights["rare"]), 0.5, rtol=1e-4)


@contextmanager
def shifted(entities, term):
    """The model, with this added to its scores."""
    before = (path := entities / "fit_model.js").read_text()
    path.write_text(f"return ctx.tensor.add((() => {{ {before} }})(), {term});")
    try:
        yield
    finally:
        path.write_text(before)


def test_a_mask_stays_frozen_and_cannot_be_named(train, with_weights):
    with_weights(mask=np.float32([0, -np.inf]))
    trained = train()
    assert trained.weights["mask"].tolist() == [0, -np.inf] and "'mask'" in trained.notes[0]
    assert refusal(train, weights=["*"])[0].hint == "leave it out of `weights`"


def test_only_the_models_own_file_can_be_replaced(train, entities, with_weights, tmp_path):
    (problem,) = refusal(train, {"output": entities / "fit_dataset_test.safetensors"})
    assert "a file of user/me/fit_dataset@1" in problem.message

    own, before = with_weights(), contents(entities)
    me = User(tmp_path.parent / "training-home", "http://127.0.0.1:9")
    options = ["--offline", "--device", "reference", "-o", str(own)]
    assert (
        me.does(entities.parent, "train", RECIPE, *options)["files"][1] == "trained/fit_model.svg"
    )
    assert contents(entities).keys() == before.keys() and contents(entities) != before


def test_an_earlier_runs_adapter_is_pointed_out(train, tmp_path):
    (stale := tmp_path / "z.adapter.safetensors").touch()
    notes = train({"output": tmp_path / "z.safetensors"}).notes
    assert f"{stale} is not from this run" in notes[-1]


def test_a_negative_rate_is_refused(train, entities):
    record = (entities / "scheduler.yaml").read_text().replace("me/scheduler", "me/ascent")
    (entities / "ascent.yaml").write_text(record)
    (entities / "ascent.js").write_text("return -ctx.read(lr);")
    (problem,) = refusal(train, scheduler="user/me/ascent")
    assert "gave the learning rate -0.5 at step 1 of 2" in problem.message


def test_a_weight_that_the_loss_does_not_reach_does_not_decay(train, with_weights):
    with_weights(spare=np.array([0.1]))
    assert train(optimizer="adamw").weights["spare"].tolist() == [0.1]


def test_an_attr_is_never_read_as_a_variable(train, entities):
    record = (entities / "scheduler.yaml").read_text().replace("me/scheduler", "me/priced")
    attrs = "attrs: [{ name: unit, type: string }]\n"
    (entities / "priced.yaml").write_text(record + attrs)
    (entities / "priced.js").write_text("return ctx.read(lr);")
    (problem,) = refusal(train, scheduler={"use": "user/me/priced", "attrs": {"unit": "$I0"}})
    assert "can't start with $" in problem.message
