"""The examples of the contract, unchanged, from their authors to an offline run."""

import numpy as np

from support.authoring import copy_of, edit
from support.commands import User, lock_of
from support.registries import running_registry


def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


def head(x, w):
    y = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    return mish((y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-5) @ w)


def test_from_two_authors_to_an_offline_run(shared, adapter, tmp_path):
    ada, kim, lab = (
        copy_of(shared / "examples" / each, tmp_path) for each in ("ada", "kim", "lab")
    )
    with running_registry(tmp_path / "data") as registry:
        author, user, other = (User(tmp_path / name, registry) for name in ("h1", "h2", "h3"))
        author.releases(ada)
        author.releases(kim)
        user.does(lab, "lock")
        user.does(lab, "sync", "--locked")
        first = (lab / "scellis.lock").read_bytes()

        lock = lock_of(lab)
        assert lock["user/ada/mish"]["trust"] == "verified"
        assert lock["user/kim/zscore"]["trust"] == "community"
        assert lock["user/lab/head"]["min_trust"] == "community"
        assert lock["user/lab/remote_zscore"]["effects"] == ["net"]

        elsewhere = copy_of(shared / "examples/lab", tmp_path / "elsewhere")
        other.does(elsewhere, "lock")
        assert (elsewhere / "scellis.lock").read_bytes() == first

        edit(ada / "entities/mish.yaml", "version: 1", "version: 2")
        edit(kim / "entities/zscore.yaml", "version: 3", "version: 4")
        for library in (ada, kim):
            edit(library / "scellis.toml", "version = 1", "version = 2")
            author.releases(library)
        for someone in (user, User(tmp_path / "h4", registry)):
            assert not someone.does(lab, "lock")["changed"]
        assert (lab / "scellis.lock").read_bytes() == first

        a = np.linspace(-20, 20, 41)
        request = {"ref": "user/ada/mish@1", "inputs": {"a": a.tolist()}}
        answer = registry.request("POST", "/v1/run", request).json()
        np.testing.assert_allclose(answer["outputs"]["out"]["data"], mish(a), rtol=1e-5, atol=1e-5)

    x, w = np.random.default_rng(0).normal(size=(2, 6, 6))
    np.save(tmp_path / "x.npy", x)
    inputs = ["-i", f"x={tmp_path / 'x.npy'}", "-i", f"w={w.tolist()}"]
    result = user.does(lab, "run", "user/lab/head", "--offline", *inputs)
    np.testing.assert_allclose(result["outputs"]["out"]["data"], head(x, w), rtol=1e-4, atol=1e-5)
    kernels = {call["ref"]: call["kernel"] for call in result["calls"]}
    assert kernels["user/ada/mish@1"] == "user/ada/mish_f32"
    assert result["device"] == adapter.name
