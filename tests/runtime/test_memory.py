"""What a run allocates and lets go of. Only generated kernels run, so they run in this process."""

import gc
import weakref

import numpy as np
import pytest

from scellis.runtime.gpu import open_device
from scellis.runtime.host import Candidate, PureHost
from scellis.runtime.machine import Machine
from scellis.runtime.plans import Planner

from support.closures import closure_from

NEG, RESHAPE = "core/neg@1", "core/reshape@1"
X = np.arange(24, dtype=np.float32)


class Admitting(PureHost):
    def candidates(self, op, binding):
        return [Candidate(None)]

    def objection(self, op, kernel, binding):
        return None

    def takes_nonfinite(self, op, kernel, binding):
        return True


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
