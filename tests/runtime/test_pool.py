"""Buffers are used again, on every adapter, and never show what they held before."""

import gc

import numpy as np
import pytest

from scellis.entities.errors import ScellisError
from scellis.runtime.adapters import adapters, open_device
from scellis.runtime.gpu import Span
from scellis.runtime.webgpu import pool as webgpu_pool

ADD_TO = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;
@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) { out[id.x] += x[id.x]; }
"""
COUNT = 37
SIZE = 4 * COUNT


@pytest.fixture(params=["best", "worst"])
def gpu(request, adapter):
    """With Mesa, one maps its tensors and the other stages them."""
    return open_device(adapter if request.param == "best" else list(adapters())[-1])


def added_to_new(gpu, value, workgroups=COUNT):
    x, out = gpu.upload(np.full(COUNT, value, np.uint32)), gpu.allocate(SIZE)
    spans = [Span(x, 0, SIZE), Span(out, 0, SIZE)]
    gpu.dispatch(gpu.pipeline(ADD_TO, 1, 1), spans, bytes(4), (workgroups, 1, 1))
    return out


def values(gpu, buffer):
    return set(gpu.download(buffer, np.uint32, COUNT).tolist())


def test_a_buffer_that_is_used_again_holds_zeros(gpu):
    numbers = set()
    for value in range(1, 5):
        out = added_to_new(gpu, value)
        assert values(gpu, out) == {value}
        numbers.add(out.number)
        del out
        assert values(gpu, gpu.allocate(SIZE)) == {0}
    assert len(numbers) == 1


def test_waiting_work_keeps_its_inputs(gpu):
    outs = [added_to_new(gpu, value) for value in range(5)]
    assert [values(gpu, each) for each in outs] == [{value} for value in range(5)]


def test_a_failed_run_leaves_no_old_data_behind(gpu):
    assert values(gpu, added_to_new(gpu, 7)) == {7}
    refused = added_to_new(gpu, 8, workgroups=2**31)
    with pytest.raises(ScellisError, match="refused a dispatch"):
        values(gpu, refused)
    assert values(gpu, refused) == {0}
    del refused
    assert values(gpu, added_to_new(gpu, 7)) == {7}
    dropped = added_to_new(gpu, 9)
    gpu.discard()
    assert values(gpu, dropped) == {0}


def test_the_sizes_that_went_unused_longest_are_freed(monkeypatch):
    destroyed = []

    class Raw(int):
        def destroy(self):
            destroyed.append(int(self))

    mib = 2**20
    monkeypatch.setattr(webgpu_pool, "_KEPT_BYTES", 5 * mib)
    pool = webgpu_pool.Pool(Raw)
    for size in (1, 2, 1, 3, 100):
        pool.take(size * mib)
    assert destroyed == [2 * mib, 100 * mib]
    assert [pool.take(size * mib)[1] for size in (1, 3, 2)] == [True, True, False]


def test_a_buffer_that_the_collector_frees_is_still_usable(gpu):
    cycle = [gpu.allocate(SIZE)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert values(gpu, added_to_new(gpu, 7)) == {7}
