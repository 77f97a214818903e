"""The checked signatures, and core's instances against NumPy."""

import numpy as np
import pytest

import scellis

from support.authoring import edit, refusal

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("role", "old", "new", "said"),
    [
        ("loss", "name: target", "name: truth", "a loss needs the input 'target'"),
        ("loss", "shape: [] }", "shape: [2] }", "'out' of a loss must be one number"),
        ("metric", "name: prediction", "name: guess", "a metric has no input 'guess'"),
        ("optimizer", "name: step", "name: tick", "an optimizer needs the input 'step'"),
        ("optimizer", "name: new_squares", "name: sums", "needs the output 'new_squares'"),
        ("optimizer", "lr, dtype: [f32], shape: []", "lr, type: float", "'lr' of an optimizer"),
        ("optimizer", 'squares, dtype: [f32], shape: ["..."]', "squares, dtype: [f32], shape: [K]",
         "'squares' has K, which 'param' doesn't give"),
        ("optimizer", "new_squares, dtype: [f32]", "new_squares, dtype: [i32]",
         "dtype and shape of the input 'squares'"),
        ("scheduler", "done, dtype: [f32]", "done, dtype: [i32]", "'done' of a scheduler must"),
        ("adapter", "{ gain: ones }", "{ grain: ones }", "doesn't say how 'gain' starts"),
        ("aggregation", "shape: [C, N]", "shape: [C, N, 2]", "'updates' of an aggregation has 2"),
        ("recipe", "loss: cross_entropy", "loss: adamw", "is a webir.train.optimizer, not a"),
        ("recipe", "weight_decay", "decay", "core/adamw@1 has no such attr"),
        ("recipe", "cosine_schedule", "step_schedule", "needs the attr 'step_size'"),
        ("recipe", "target: label", "target: y", "has no column 'y'"),
        ("recipe", "seed: 0", "test_split: dev", "has no split 'dev'"),
        ("recipe", "aggregation: weighted_mean", "clients: 2", "combine their updates"),
    ],
)  # fmt: skip
def test_a_wrong_signature_is_refused_by_name(tmp_path, role, old, new, said):
    (tmp_path / "scellis.toml").touch()
    workspace = scellis.Workspace(tmp_path, offline=True)
    workspace.new(role, "user/me/part")
    edit(tmp_path / "entities/part.yaml", old, new)
    (problem, *_) = (each for each in refusal(workspace.lock) if said in each.message)
    assert (problem.code, problem.file) == ("record", "entities/part.yaml") and problem.line


def test_losses_and_metrics(workspace):
    a, b, classes = normal(2, 3, 5), normal(2, 3, 5), RANDOM.integers(5, size=(2, 3))
    logs = a - np.log(np.exp(a).sum(-1, keepdims=True))
    expected = {
        "mse": (b, np.square(a - b).mean()),
        "mean_absolute_error": (b, np.abs(a - b).mean()),
        "cross_entropy": (classes, -np.take_along_axis(logs, classes[..., None], -1).mean()),
        "accuracy": (classes, (a.argmax(-1) == classes).mean()),
    }
    for name, (target, value) in expected.items():
        assert workspace.run(name, prediction=a, target=target) == pytest.approx(value, rel=1e-5)


def test_a_target_that_would_broadcast_or_wrap_is_refused(workspace):
    assert refusal(workspace.run, "mse", prediction=normal(3, 1), target=normal(3))
    (problem,) = refusal(workspace.run, "cross_entropy", prediction=normal(2, 3), target=[0, -1])
    assert "target holds -1, but the classes are 0 to 2" in problem.message


def test_optimizers(workspace):
    p, g, m, v = normal(4), normal(4), normal(4), normal(4) ** 2
    given = {"param": p, "grad": g, "lr": 0.1, "step": 3}
    adamw = workspace.run("adamw", **given, m=m, v=v)
    m2, v2 = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    direction = m2 / (1 - 0.9**3) / (np.sqrt(v2 / (1 - 0.999**3)) + 1e-8)
    expected = [p * (1 - 0.1 * 0.01) - 0.1 * direction, m2, v2]
    np.testing.assert_allclose(list(adamw.values()), expected, rtol=1e-5)

    attrs = {"momentum": 0.5, "weight_decay": 0.25, "nesterov": True}
    sgd, decayed = workspace.run("sgd", attrs, **given, velocity=m), g + 0.25 * p
    velocity = 0.5 * m + decayed
    expected = [p - 0.1 * (decayed + 0.5 * velocity), velocity]
    np.testing.assert_allclose(list(sgd.values()), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "attrs", "rates"),
    [
        ("step_schedule", {"step_size": 2, "gamma": 0.5}, [8, 8, 4, 4, 2]),
        ("cosine_schedule", {"warmup": 2, "min_lr": 4}, [4, 8, 8, 7, 5]),
    ],
)
def test_schedules(workspace, name, attrs, rates):
    schedule = workspace.load(name)
    assert [schedule(8, done, 5, attrs=attrs) for done in range(5)] == pytest.approx(rates)


@pytest.mark.parametrize("clients", [1, 4, 5])
def test_aggregation(workspace, clients):
    updates, counts = normal(clients, 40).round(), np.arange(1, clients + 1, dtype=np.float32)
    mean = workspace.run("weighted_mean", updates=updates, counts=counts)
    np.testing.assert_allclose(mean, np.average(updates, 0, counts), atol=1e-6)
    updates[0, :9] = np.nan
    median = workspace.run("coordinate_median", updates=updates, counts=counts)
    assert (median == np.median(np.where(np.isnan(updates), np.inf, updates), 0)).all()
