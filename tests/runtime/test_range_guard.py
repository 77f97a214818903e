"""Interval arithmetic never admits a call whose result the range of f32 changes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scellis.packs.builtins import core
from scellis.runtime.oracle import evaluating
from scellis.runtime.oracle.functions import FUNCTIONS
from scellis.runtime.oracle.spreads import LARGEST, TINY
from scellis.runtime.range_guard import arrays_stay_in_range

from support.ops import bind_arrays, make_op

ROWS = make_op({"a": ["...", "N"], "b": ["...", "N"]}, ["...", "N"])
UNARY = "abs sqrt exp log log1p expm1 tanh sinh sigmoid softplus sin atan floor sign"
FORMS = [
    *(f"{name}({{}})" for name in UNARY.split()),
    *(f"({{}} {sign} {{}})" for sign in "+-**//"),
    *(f"({{}}) ** {power}" for power in (2, 3, 8, 0.25, -1)),
    *(f"({how}[n]({{}} + 0 * sign(a[..., n])) * 1.0)" for how in ("sum", "prod", "max")),
    *("max({}, {})", "where({} > {}, {}, 1.0)", "abs({}) ** {}"),
]


def formula(random, depth):
    if not depth or random.random() < 0.1:
        return random.choice(["a[..., n]", "a[..., n]", "b[..., n]", "b[..., n]", "1e-5", "2.0"])
    form = random.choice(FORMS)
    return form.format(*(formula(random, depth - 1) for _ in range(form.count("{}"))))


def values(random):
    centre, width = random.uniform(-1, 1) * random.choice([2, 12, 30]), random.choice([0.01, 1, 7])
    sizes = 10 ** random.uniform(centre - width, centre + width, (16, 5))
    signs = [[1], [-1], [-1, 1], [-1, 0, 1]][random.integers(4)]
    return (sizes * random.choice(signs, sizes.shape)).astype("f")


def with_range_of_f32(function):
    def ranged(*args):
        value = np.asarray(function(*args))
        if value.dtype.kind != "f":
            return value
        return value * np.where(abs(value) < TINY, 0, np.where(abs(value) > LARGEST, np.inf, 1))

    return ranged


RANGED = {name: with_range_of_f32(function) for name, function in FUNCTIONS.items()}


def admits(expression, **arrays):
    arrays = {name: np.array(arrays.get(name, arrays["a"]), "f") for name in "ab"}
    text = f"out[..., n] = {expression}"
    return arrays_stay_in_range(ROWS, text, bind_arrays(ROWS, arrays), arrays)


@settings(max_examples=300)
@given(st.integers(0, 2**32))
def test_an_admitted_call_needs_no_more_range_than_f32_has(seed):
    random = np.random.default_rng(seed)
    expression, arrays = formula(random, 3), {"a": values(random), "b": values(random)}
    if not admits(expression, **arrays):
        return
    call = ROWS, f"out[..., n] = {expression}", bind_arrays(ROWS, arrays), arrays
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        want = evaluating.evaluate(*call)["out"].astype("f")
        patch.setattr(evaluating, "FUNCTIONS", RANGED)
        got = evaluating.evaluate(*call)["out"].astype("f")
    held = np.isfinite(want)
    np.testing.assert_allclose(got[held], want[held], 1e-4, 1e-24, err_msg=expression)


@pytest.mark.parametrize(
    ("expression", "inside", "outside"),
    [
        ("a[..., n] / sqrt(sum[k](a[..., k] ** 2))", [1e-15, 0, -1e15], [1e-25, 1e-25]),
        ("a[..., n] / sqrt(sum[k](a[..., k] ** 2) + 1e-12)", [1e-25, 1e-35], [1e20, 1]),
        ("log(sum[k](exp(a[..., k])))", [-np.inf, 80, np.nan], [-np.inf, -100]),
        ("a[..., n] / (1 + exp(-a[..., n]))", [-1e6, 1e6], [-1e30, 1]),
        ("prod[k](a[..., k])", [0.01] * 64, [0.01] * 32 + [100] * 32),
        ("sum[k](a[..., k])", [3e38] * 4, [3e38, 3e38, -3e38, -3e38]),
        ("log(a[..., n] * 1e-20 - a[..., n + 1] * 1e-20)", [1, 1.5], [1e-15, 1.0001e-15]),
    ],
)
def test_the_verdict_follows_the_inputs(expression, inside, outside):
    assert admits(expression, a=inside)
    assert not admits(expression, a=outside)


NORMS = ["layer_norm", "rms_norm", "norm_gradient"]


def core_admits(name, rows):
    entity = core().releases[core().newest[f"core/{name}"]].entity
    op, text = entity.record, entity.source(core().blobs.__getitem__)
    arrays = {port.name: rows if port.batched else rows[0] for port in op.inputs}
    return arrays_stay_in_range(op, text, bind_arrays(op, arrays), arrays)


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("size", [1e-30, 1e-6, 1, 16])
def test_cores_norms_need_only_the_extremes_of_moderate_inputs(name, size):
    assert core_admits(name, np.resize(np.array([TINY, -TINY, size, -size, 0], "f"), (2, 4096)))


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("size", [1e-6, 1, 100, 1e3])
def test_cores_norms_keep_their_kernels_on_normal_data(name, size):
    assert core_admits(name, np.random.default_rng(0).normal(0, size, (2, 4096)).astype("f"))
