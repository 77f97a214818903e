"""Values that an op or a kernel doesn't take: outside a domain, skipped, or not finite."""

import numpy as np
import pytest

from scellis.engine.run import Engine
from scellis.entities.errors import ScellisError
from scellis.runtime.adapters import open_device
from scellis.runtime.extremes import extremes
from scellis.runtime.tensors import Cell, Tensor
from scellis.runtime.workers import process

from support.authoring import TENSOR
from support.running import composite, elementwise_kernel, op, pin

# Right for every finite number that a case holds, and finite for the others.
FINITE_ONLY = elementwise_kernel("select(0.0, 2 * x[i], abs(x[i]) < 1e38)")
LARGE = 2**18 + 1


def twice(source, **listed):
    kernels = {"forward": [{"id": "user/t/k", **listed}]}
    return op("twice", "out = 2 * x", kernels=kernels) | {"k.wgsl": source}


def after_square(callee):
    graph = [
        {"id": "squared", "call": "user/t/square", "inputs": ["x"]},
        {"id": "out", "call": f"user/t/{callee}", "inputs": ["squared"]},
    ]
    ports = {"inputs": [{"name": "x", **TENSOR}], "outputs": [{"name": "out", **TENSOR}]}
    return op("square", "out = x * x") | composite("main", graph, **ports)


def test_a_kernel_gets_no_infinity_unless_it_handles_them(device, build):
    closure = build(twice(FINITE_ONLY), after_square("twice"))
    for size in (3, LARGE):
        x = np.ones(size, np.float32)
        result = device.run(closure, pin("main"), {"x": x})
        assert (result.calls[-1].kernel, result.notes) == ("user/t/k", [])
        x[-1] = 1e30  # Its square overflows on the device.
        result = device.run(closure, pin("main"), {"x": x})
        assert (result.calls[-1].kernel, result.outputs["out"][-1]) == ("generated", np.inf)
        assert "infinity or NaN" in result.notes[0]
    result = device.run(build(twice(elementwise_kernel("2 * x[i]"))), pin("twice"), {"x": [np.nan]})
    assert result.calls[0].kernel == "user/t/k" and np.isnan(result.outputs["out"]).all()


def test_a_kernel_gets_no_values_that_it_skips(device, build):
    skips = [{"reason": "It saturates", "outside": {"x": [None, 20]}}]
    closure = build(twice(elementwise_kernel("min(2 * x[i], 40.0)"), skips=skips))
    assert device.run(closure, pin("twice"), {"x": [20.0]}).calls[0].kernel == "user/t/k"
    result = device.run(closure, pin("twice"), {"x": [1.0, 21.0]})
    assert result.outputs["out"].tolist() == [2, 42] and "It saturates" in result.notes[0]


@pytest.mark.parametrize("engine", ["oracle", "device"])
def test_a_domain_holds_for_tensors_from_other_ops(request, engine, build):
    engine = request.getfixturevalue(engine)
    inputs = [{"name": "x", **TENSOR, "domain": [0, 0.3]}]
    closure = build(op("arc", "out = sqrt(1 - x)", inputs=inputs), after_square("arc"))
    assert engine.run(closure, pin("arc"), {"x": [0, 0.3]}).outputs["out"][0] == 1
    for stem, x, text in (("arc", np.nan, "nan"), ("main", 2.0, "4")):
        with pytest.raises(ScellisError, match=rf"holds {text}, outside its domain \[0, 0.3"):
            engine.run(closure, pin(stem), {"x": [0.1, x]})


@pytest.mark.parametrize(
    ("dtype", "ends"),
    [
        ("f32", np.float32([-np.inf, 7.5])),
        ("f32", np.float32([0.5, np.nan])),
        ("f16", np.float16([0.25, np.inf])),
        ("i32", np.int32([-5, 9])),
        ("u32", np.uint32([1, 2**32 - 1])),
    ],
)
def test_the_device_finds_a_tensor_s_extremes(adapter, dtype, ends):
    gpu, array = open_device(adapter), np.ones(LARGE, ends.dtype)
    array[[1, -1]] = ends
    tensor = Tensor(dtype, array.shape, Cell(buffer=gpu.upload(array), gpu=gpu))
    np.testing.assert_array_equal(extremes(tensor, gpu), ends)
    assert tensor.cell.array is None


@pytest.mark.parametrize(("dtype", "kind"), [("f32", "f4"), ("f16", "f2")])
def test_the_device_finds_them_at_each_place_of_a_block_and_after_the_last(adapter, dtype, kind):
    gpu, count = open_device(adapter), 2**18 + 31
    for at in (*range(64, 97), *range(count - 33, count - 1)):
        array = np.ones(count, kind)
        array[[at, at + 1]] = -2, 3
        tensor = Tensor(dtype, array.shape, Cell(buffer=gpu.upload(array), gpu=gpu))
        assert extremes(tensor, gpu) == (-2, 3)


def test_a_crashed_proof_is_retried_and_a_failed_or_passed_one_is_not(
    adapter, build, tmp_path, monkeypatch
):
    opened, call = [], process.Worker.call

    def watched(worker, method, *args, **options):
        if method == "open":
            opened.append(worker)
        elif method == "step" and len(opened) == 1:
            worker.start()._process.kill()
        return call(worker, method, *args, **options)

    monkeypatch.setattr(process.Worker, "call", watched)
    closure = build(twice(elementwise_kernel("3 * x[i]")))
    for _ in range(2):  # The second engine finds receipts.
        engine = Engine("webgpu", receipts=tmp_path)
        result = engine.run(closure, pin("twice"), {"x": [1.0]})
        engine.close()
        assert "fails its proof" in result.notes[0]
        assert len(opened) == 3  # the crash, the finding, the generated kernel


def test_a_kernel_gets_no_enormous_value_unless_it_handles_them(device, build):
    closure = build(twice(elementwise_kernel("2 * sign(x[i]) * sqrt(x[i] * x[i])")))
    assert device.run(closure, pin("twice"), {"x": [3.0]}).calls[0].kernel == "user/t/k"
    result = device.run(closure, pin("twice"), {"x": [2.0**70]})
    assert result.outputs["out"].tolist() == [2.0**71] and "past ±1e+12" in result.notes[0]


@pytest.mark.parametrize(
    ("reference", "value", "attrs", "want"),
    [
        ("(x - m) * s", "x[i] * p.s - p.m", {"m": 2, "s": 0.5}, 249),
        ("x * s + m", "x[i] * round(p.s * 4) / 4 + p.m", {"s": 2.125}, 1062.5),
        ("min(x, s) + m", "min(x[i], min(p.s, 100.0)) + p.m", {"s": 1000}, 500),
    ],
)
def test_a_kernel_that_is_right_only_at_some_attrs_gives_no_wrong_result(
    device, build, reference, value, attrs, want
):
    floats = [{"name": name, "type": "float", "default": at} for name, at in (("m", 0), ("s", 1))]
    files = op("f", f"out = {reference}", attrs=floats, kernels={"forward": [{"id": "user/t/k"}]})
    closure = build(files | {"k.wgsl": elementwise_kernel(value)})
    result = device.run(closure, pin("f"), {"x": [500.0]}, attrs)
    assert (result.calls[0].kernel, result.outputs["out"].tolist()) == ("generated", [want])
