"""Mesa 22 silently ends a shader's loops after 65,535 rounds in all. No run may show it.

Each kernel here is right as WGSL, so on a driver without the cap it serves the large call too.
"""

import numpy as np
import pytest

from scellis.entities.errors import ScellisError
from scellis.runtime.adapters import open_device
from scellis.runtime.kernels.guarded import Guarded
from scellis.runtime.wgsl.generator import generate

from support.ops import bind_arrays, make_op
from support.proving import OP, each_output, op_closure


@pytest.fixture
def check(device, adapter):
    def check(closure, a, want, attrs=None, *, capped=False):
        result = device.run(closure, OP, {"a": a}, attrs)
        np.testing.assert_allclose(result.outputs["out"], want, rtol=1e-5)
        if not capped:
            assert result.calls[0].kernel == "user/t/fast"
        elif "Mesa 22" in adapter.driver:
            assert result.calls[0].kernel == "generated"
            assert "user/t/fast" in result.notes[0] and "ran instead" in result.notes[0]

    return check


def ramp(*shape):
    """The greatest value comes last, where a loop that ends early misses it."""
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_long_row_after_shorter_ones(check, tmp_path):
    loop = "for (var k = 1u; k < p.N; k++) { m = max(m, a[i * p.N + k]); }"
    kernel = each_output(f"var m = a[i * p.N]; {loop} out[i] = m;")
    closure = op_closure(
        tmp_path, "out[...] = max[k](a[..., k])", kernel, inputs={"a": ["...", "N"]}
    )
    for length in (100, 65_000, 100_003, 66_000, 60_000):
        a = ramp(2, length)
        check(closure, a, a.max(axis=-1), capped=length > 65_535)


def test_a_product_of_sizes_that_each_passed(check, tmp_path):
    inner = "for (var c = 0u; c < p.W; c++) { m = max(m, a[(i * p.H + r) * p.W + c]); }"
    kernel = each_output(
        f"var m = a[i * p.H * p.W]; for (var r = 0u; r < p.H; r++) {{ {inner} }} out[i] = m;"
    )
    reference = "out[...] = max[r](max[c](a[..., r, c]))"
    closure = op_closure(tmp_path, reference, kernel, inputs={"a": ["...", "H", "W"]})
    for height, width in ((3, 5000), (5000, 3), (300, 300)):
        a = ramp(1, height, width)
        check(closure, a, a.max(axis=(1, 2)), capped=height == width)


@pytest.mark.parametrize(
    ("kind", "rounds", "counted", "few", "many"),
    [
        ("int", "max(n, 0)", "f32(p.n)", 5, 70_000),
        ("float", "max(floor(n), 0)", "p.n", 5.0, 70_000.0),
        ("float", "max(floor(1 / n), 0)", "1.0 / p.n", 0.25, 2.0**-17),
    ],
    ids=["an int", "a float", "a step"],
)
def test_a_count_from_an_attr(check, tmp_path, kind, rounds, counted, few, many):
    loop = f"for (var k = 1.0; k <= {counted}; k += 1.0) {{ last = max(last, k); }}"
    kernel = each_output(f"var last = 0.0; {loop} out[i] = a[i] * last;")
    attrs = [{"name": "n", "type": kind, "default": few}]
    closure = op_closure(tmp_path, f"out = a * {rounds}", kernel, attrs=attrs)
    a = ramp(4)
    for n in (few, many):
        check(closure, a, a * max(n, 1 / n), {"n": n}, capped=n == many)


def test_a_count_from_a_tensor_that_no_proof_drew(device, adapter, tmp_path):
    loop = "for (var k = 1.0; k <= rounds; k += 1.0) { last = max(last, k); }"
    rounds = "let rounds = select(0.0, a[i], a[i] == 70000.0 || a[i] == 60000.0);"
    kernel = each_output(f"{rounds} var last = 0.0; {loop} out[i] = a[i] + last; return;")
    closure = op_closure(tmp_path, "out = a + where(a == 70000 or a == 60000, a, 0)", kernel)

    def doubled(value):
        result = device.run(closure, OP, {"a": np.float32([1, value])})
        assert result.calls[0].kernel == "user/t/fast"
        return result.outputs["out"].tolist() == [1, 2 * value]

    if "Mesa 22" in adapter.driver:
        with pytest.raises(ScellisError, match=r"ended the loops of fast\.wgsl early") as caught:
            doubled(70_000)
        assert caught.value.problems[0].hint.startswith("check that each loop ends")
    else:
        assert doubled(70_000)
    assert doubled(60_000)


def test_remainders_in_a_generated_sum(adapter):
    """Each term takes 30 rounds at these values, and at most 11 at those of a proof."""
    op, text = make_op({"a": ["...", "N"]}), "out = sum[k](a[..., k] % 3e-35 > 0)"
    arrays = {"a": np.full((2, 4000), 1e38, np.float32)}
    binding = bind_arrays(op, arrays)
    launch = open_device(adapter), op, generate(op, text, binding), binding, arrays
    if "Mesa 22" in adapter.driver:
        with pytest.raises(ScellisError, match="ended the loops"):
            Guarded(*launch).unguarded()
    else:
        assert Guarded(*launch).unguarded()["out"].tolist() == [4000, 4000]
