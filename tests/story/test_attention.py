"""fixtures/attention on the device, against NumPy in float64."""

import numpy as np
import pytest

import scellis
from scellis.engine.backward import Backward

from support.authoring import FIXTURES, copy_of

BATCH, TOKENS, HEADS, WIDTH = 2, 7, 3, 12
EPS = 0.3  # large enough that a backward pass without it is far off


def attention(x, gain, wq, wk, wv, wo):
    normed = x / np.sqrt((x * x).mean(-1, keepdims=True) + EPS) * gain
    q, k, v = ((normed @ w).reshape(BATCH, TOKENS, HEADS, -1) for w in (wq, wk, wv))
    scores = np.einsum("bthd,bshd->bhts", rotated(q), rotated(k)) / np.sqrt(q.shape[-1])
    weights = np.tril(np.exp(scores))
    weights /= weights.sum(-1, keepdims=True)
    return x + np.einsum("bhts,bshd->bthd", weights, v).reshape(x.shape) @ wo


def rotated(x):
    size = x.shape[-1]
    angles = np.arange(TOKENS)[:, None, None] * 10000.0 ** (-np.arange(0, size, 2) / size)
    cos, sin, even, odd = np.cos(angles), np.sin(angles), x[..., ::2], x[..., 1::2]
    return np.stack([even * cos - odd * sin, even * sin + odd * cos], -1).reshape(x.shape)


def complex_step(inputs, name, grad_out):
    """Exact to rounding, and shares no formula with any backward pass."""
    gradient = np.empty(inputs[name].shape)
    for index in np.ndindex(gradient.shape):
        moved = inputs[name].astype(complex)
        moved[index] += 1e-30j
        gradient[index] = (attention(**inputs | {name: moved}) * grad_out).sum().imag * 1e30
    return gradient


@pytest.mark.filterwarnings("error")
def test_attention_matches_numpy_forward_and_backward(adapter, tmp_path):
    random = np.random.default_rng(4)
    x, grad_out = random.normal(size=(2, BATCH, TOKENS, WIDTH))
    inputs = {"x": x, "gain": random.uniform(0.5, 1.5, WIDTH)}
    inputs |= {f"w{each}": random.normal(size=(WIDTH, WIDTH)) / WIDTH**0.5 for each in "qkvo"}
    attrs = {"heads": HEADS, "eps": EPS}
    with scellis.Workspace(copy_of(FIXTURES / "attention", tmp_path), device="webgpu") as workspace:
        block = workspace.load("user/lin/attention")
        out, gradients = block(attrs=attrs, **inputs), block.vjp(inputs, grad_out, attrs=attrs)
        calls = block.execute(inputs, attrs, Backward(grad_out)).calls
    np.testing.assert_allclose(out, attention(**inputs), atol=1e-5)
    assert list(gradients) == list(inputs)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient, complex_step(inputs, name, grad_out), atol=5e-5)
    assert "reference" not in {call.kernel for call in calls}
