"""What a run allocates, binds and frees. Only generated kernels run, so it needs no worker."""

import gc
import runpy
import weakref

import numpy as np
import pytest

from scellis.resolver.gradient_rules import with_derived_ops
from scellis.runtime.adapters import open_device
from scellis.runtime.gradients import gradients
from scellis.runtime.host import Admission, PureHost
from scellis.runtime.machine import Machine
from scellis.runtime.planner import Planner

from support.authoring import FIXTURES
from support.closures import closure_from, closure_of

NEG, RESHAPE = "core/neg@1", "core/reshape@1"
X = np.arange(24, dtype=np.float32)


class Admitting(PureHost):
    def candidates(self, op, binding):
        return [None]

    def admit(self, op, kernel, binding):
        return Admission(None, takes_nonfinite=True)


@pytest.fixture
def buffers(adapter, monkeypatch):
    """A weak reference to each buffer that is created. Cycles are not collected meanwhile."""
    gpu, made = open_device(adapter), []
    create = gpu.create

    def noting(size):
        made.append(weakref.ref(buffer := create(size)))
        return buffer

    monkeypatch.setattr(gpu, "create", noting)
    gc.disable()
    yield made
    gc.enable()


@pytest.fixture
def call(adapter, tmp_path):
    closure = closure_from(tmp_path, {}, [NEG, RESHAPE])
    machine = Machine(Planner(Admitting(closure), open_device(adapter)), "prod")
    return lambda pin, x, **attrs: machine.call(None, pin, {"x": x}, attrs)["out"]


def test_a_reshape_allocates_nothing(call, buffers):
    out = call(NEG, call(RESHAPE, call(NEG, X), shape=[4, -1]))
    np.testing.assert_array_equal(out.on_host(), X.reshape(4, 6), strict=True)
    assert len(buffers) == 3  # the input, and each negation


def test_only_the_tensors_that_are_still_held_keep_their_buffers(call, buffers):
    x = X
    for _ in range(4):
        x = call(NEG, x)
        call(NEG, x)  # It is never read, so it never runs.
    np.testing.assert_array_equal(x.on_host(), X)
    assert [each() is not None for each in buffers] == [False] * 4 + [True]


def test_attention_runs_forward_and_backward_past_lowered_limits(adapter, monkeypatch):
    """The quick form of scripts/check-large: the scores take three bindings and 36 workgroups."""
    gpu, pin, attrs = open_device(adapter), "user/lin/attention@1", {"heads": 4}
    limits, run = gpu.limits._replace(workgroups=3, binding=2**14), gpu.run

    def within_limits(pipeline, bound, groups):
        assert max(groups) <= limits.workgroups
        assert all(span.size <= limits.binding for span in bound[:-1])
        run(pipeline, bound, groups)

    monkeypatch.setattr(gpu, "limits", limits)
    monkeypatch.setattr(gpu, "run", within_limits)
    random = np.random.default_rng(0)
    x, grad_out = random.normal(size=(2, 48, 24)).astype(np.float32)
    weights = {f"w{each}": random.normal(size=(24, 24)) / 5 for each in "qkvo"}
    weights["gain"] = random.uniform(0.5, 1.5, 24)
    closure = with_derived_ops(closure_of(FIXTURES / "attention"))
    machine, inputs = Machine(Planner(Admitting(closure), gpu), "prod"), {"x": x[None], **weights}
    got = machine.call(None, pin, inputs, attrs)
    got |= gradients(machine, None, pin, inputs, attrs, grad_out[None], None)
    in_numpy = runpy.run_path(str(FIXTURES.parent / "scripts/check-large"))["attention"]
    for name, want in in_numpy(4, grad_out, x, **weights).items():
        np.testing.assert_allclose(got[name].on_host().reshape(want.shape), want, atol=1e-4)
    assert {kernel for _, kernel, _ in machine.calls} == {None, "generated"}
