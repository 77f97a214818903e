"""Outputs whose size depends on the data."""

import numpy as np
import pytest

from support.authoring import refusal
from support.running import op, pin, script

VECTOR = {"dtype": ["f32"], "shape": ["N"]}
SOME = [{"name": "K", "max": "N"}]
ABOVE = op(
    "above", "values[i] = x[i]\nplaces[i] = i\nK[i] = x[i] > floor",
    taxonomy="webir.op.layout", tolerance={"class": "exact"},
    inputs=[{"name": "x", **VECTOR}], attrs=[{"name": "floor", "type": "float"}],
    outputs=[{"name": "values", "dtype": ["f32"], "shape": SOME},
             {"name": "places", "dtype": ["i32"], "shape": SOME}],
)  # fmt: skip
NONZERO = "core/nonzero@1"


@pytest.fixture(params=["oracle", "device"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("floor", [-9, 0.5, 9])
def test_outputs_that_share_a_size_are_trimmed_alike(engine, build, floor):
    x = np.random.default_rng(0).normal(size=700).astype(np.float32)
    result = engine.run(build(ABOVE), pin("above"), {"x": x}, {"floor": floor})
    assert list(result.outputs) == ["values", "places"] and not result.notes
    np.testing.assert_array_equal(result.outputs["values"], x[x > floor], strict=True)
    np.testing.assert_array_equal(result.outputs["places"], np.flatnonzero(x > floor))


def test_a_body_and_its_later_calls_see_the_true_size(engine, build):
    body = """
        const { values } = ctx.op("user/t/above", ctx.from([3, -1, 4, -1, 5]), { floor: 0 });
        return [values.shape, ctx.read(ctx.tensor.mul(values, ctx.from([1, 10, 100])))];"""
    result = engine.run(build(ABOVE, script("main", body)), pin("main"), {})
    assert result.outputs["out"] == [[3], [3, 40, 500]]


def test_a_reference_must_say_which_positions_count(build):
    (problem,) = refusal(build, ABOVE | {"above.ref": "values[i] = x[i]\nplaces[i] = i"})
    assert problem.code == "record" and "'K'" in problem.message


def test_one_size_has_one_bound(build):
    files = ABOVE | {"above.yaml": ABOVE["above.yaml"].replace('"max": "N"', '"max": "2 * N"', 1)}
    (problem,) = refusal(build, files)
    assert problem.code == "record" and "another `max`" in problem.message


@pytest.mark.parametrize("shape", [(), (0, 3), (9,), (4, 1, 5), (1000, 1000)])
def test_nonzero_gives_coordinates_at_any_rank(engine, build, shape):
    x = np.random.default_rng(1).choice(np.float32([0, -0.0, 2, np.nan]), shape)
    result = engine.run(build(also=[NONZERO]), NONZERO, {"x": x})
    np.testing.assert_array_equal(result.outputs["out"], np.int32(np.argwhere(x).T), strict=True)
    assert not result.notes
