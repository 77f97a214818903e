"""Models: weights by name, in every encoding and in shards, and what the check refuses."""

import json

import numpy as np
import pytest
from safetensors.numpy import save

from support.authoring import refusal

F32 = {"dtype": ["f32"], "shape": ["..."]}
W, X = np.array([1, 2, 3], np.float32), np.array([2, 2, 4], np.float32)
SOUND = save({"w": W})
SCALE = 'return ctx.tensor.mul(x, weights["w"]);'


def model(bench, body, tensors, **fields):
    signature = {"inputs": [{"name": "x", **F32}], "outputs": [{"name": "out", **F32}]}
    fields = signature | {"effects": [], "weights": list(tensors)} | fields
    return bench.write("net", "webir.data.model", body, tensors, **fields)


def raw(dtype, shape, data, offsets=None):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": offsets or [0, len(data)]}
    header = json.dumps({"w": entry}).encode()
    return len(header).to_bytes(8, "little") + header + data


def test_a_body_and_a_graph_see_the_weights_of_all_shards(bench):
    shards = {"a.st": {"layer.0.w": W}, "b.st": {"layer/0:b": -W}}
    body = 'return ctx.tensor.add(ctx.tensor.mul(x, weights["layer.0.w"]), weights["layer/0:b"]);'
    graph = [
        {"id": "scaled", "call": "mul", "inputs": ["x", "weights.layer.0.w"]},
        {"id": "out", "call": "add", "inputs": ["scaled", "weights.layer/0:b"]},
    ]
    assert bench.workspace.run(model(bench, body, shards), x=X).tolist() == [1, 2, 9]
    assert bench.workspace.run(model(bench, None, shards, graph=graph), x=X).tolist() == [1, 2, 9]


@pytest.mark.parametrize(
    ("content", "dtype", "expected"),
    [
        (raw("BF16", [2], bytes.fromhex("c03f00c0")), "f32", np.float32([1.5, -2])),
        ({"w": np.float64([0.1])}, "f32", np.float32([0.1])),
        ({"w": np.float16([0.5, 3, 7])}, "f16", np.float16([0.5, 3, 7])),
        ({"w": np.array(-(2**31), np.int64)}, "i32", np.int32(-(2**31))),
        ({"w": np.uint8([[255], [0]])}, "u32", np.uint32([[255], [0]])),
        (raw("BOOL", [2], b"\0\2"), "bool", np.array([False, True])),
        ({"w": np.zeros((2, 0), np.float32)}, "f32", np.zeros((2, 0), np.float32)),
    ],
)
def test_stored_dtypes_are_converted(bench, content, dtype, expected):
    outputs = [{"name": "out", "dtype": [dtype], "shape": ["..."]}]
    ref = model(bench, "return weights.w;", {"w.st": content}, inputs=[], outputs=outputs)
    np.testing.assert_array_equal(bench.workspace.run(ref), expected, strict=True)


def test_a_weight_is_read_only_when_it_is_used(bench):
    tensors = {"w.st": {"w": W, "wide": np.int64([2**40])}}
    assert bench.workspace.run(model(bench, SCALE, tensors), x=X).tolist() == [2, 4, 12]
    ref = model(bench, 'return ctx.tensor.cast(weights.wide, { dtype: "f32" });', tensors)
    (problem,) = refusal(bench.workspace.run, ref, x=[1])
    assert "'wide' in w.st of user/me/net@1 holds 1099511627776" in problem.message


def test_a_misspelt_weight_is_named(bench):
    ref = model(bench, 'return ctx.tensor.layer_norm(x, weights["v"]);', {"w.st": SOUND})
    (problem,) = refusal(bench.workspace.run, ref, x=X)
    assert "no weight" in problem.message and problem.line == 1


def test_a_call_may_replace_a_weight_and_take_its_gradient(bench):
    net = bench.workspace.load(model(bench, SCALE, {"w.st": SOUND}))
    assert net(x=X, **{"weights.w": -W}).tolist() == [-2, -4, -12]
    assert net(x=X).tolist() == [2, 4, 12]
    assert net.grad(x=X, **{"weights.w": W})["weights.w"].tolist() == X.tolist()
    assert "f32 [3]" in refusal(net, x=X, **{"weights.w": W[:2]})[0].message
    assert "no weight 'v'" in refusal(net, x=X, **{"weights.v": W})[0].message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the length of a header"),
        (b"version https://git-lfs.github.com/spec/v1\n", "the length of a header"),
        (SOUND[:-1], "but it has"),
        (SOUND + b"\0", "but it has"),
        (SOUND.replace(b"{", b"[", 1), "header is damaged"),
        (raw("F32", [-1], b""), "header is damaged"),
        (raw("F32", [2], bytes(4)), "not at [0, 8]"),
        (raw("F32", [1], bytes(8), [4, 8]), "not at [0, 4]"),
        (raw("F8_E4M3", [1], b"\0"), "'F8_E4M3' of 'w' is not supported"),
    ],
)
def test_a_damaged_file_is_refused(bench, content, cause):
    model(bench, SCALE, {"w.st": content})
    (problem,) = refusal(bench.workspace.check)
    assert (problem.code, problem.file) == ("record", "entities/net.yaml") and problem.line
    assert "w.st" in problem.message and cause in problem.message


def test_the_check_refuses_what_doesnt_fit_the_weights(bench):
    model(bench, SCALE, {"a.st": SOUND, "b.st": SOUND})
    assert "in both a.st and b.st" in refusal(bench.workspace.check)[0].message
    graph = [{"id": "out", "call": "mul", "inputs": ["x", "weights.v"]}]
    model(bench, None, {"a.st": SOUND}, graph=graph)
    assert "no weight 'v'" in refusal(bench.workspace.check)[0].message
    model(bench, SCALE, {"a.st": SOUND}, inputs=[{"name": "weights", **F32}])
    assert "'weights' is taken" in refusal(bench.workspace.check)[0].message


@pytest.mark.parametrize("verified", [False, True])
def test_a_file_that_changes_under_a_loaded_model_is_refused(bench, verified):
    tensors = {"a": W + verified, "b": np.zeros(40_000, np.float32)}
    body = "return ctx.tensor.sum(x.shape.length ? weights.b : weights.a);"
    outputs = [{"name": "out", "dtype": ["f32"], "shape": []}]
    net = bench.workspace.load(model(bench, body, {"w.st": tensors}, outputs=outputs))
    if verified:
        assert net(x=0) == 9
    (bench.entities / "w.st").write_bytes(save(tensors)[:-1] + b"\1")
    assert refusal(net, x=X)[0].code == "integrity"
    if verified:
        assert net(x=0) == 9  # It is not read again.


def test_a_file_that_moves_to_another_model_keeps_its_own_values(bench):
    body = "return x.shape.length ? weights.b : weights.a;"
    old, new = ({"a": np.array(1, np.float32), "b": W * each} for each in (5, 7))
    assert bench.workspace.run(first := model(bench, body, {"w.st": old}), x=0) == 1
    record = json.loads((bench.entities / "net.yaml").read_text())
    fields = {key: record[key] for key in ("inputs", "outputs", "effects")}
    other = bench.write("other", "webir.data.model", body, {"o.st": old}, weights="o.st", **fields)
    model(bench, body, {"w.st": new})
    assert bench.workspace.run(other, x=X).tolist() == [5, 10, 15]
    assert bench.workspace.run(first, x=X).tolist() == [7, 14, 21]
