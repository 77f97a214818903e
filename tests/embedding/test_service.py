"""A loaded entity among threads, forks and dying workers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import scellis

from support.authoring import block, refusal
from support.embedding import assert_succeeds, forked, wait_until, worker_of


def assert_right(mish, seed):
    """Sizes on both sides of the one from which memory is shared."""
    random = np.random.default_rng(seed)
    x = random.normal(size=random.choice([1, 300, 40_000])).astype(np.float32)
    result = mish.execute({"x": x}, {})
    assert result.calls[0].kernel == "generated"
    want = x * np.tanh(np.logaddexp(0, x.astype(np.float64)))
    np.testing.assert_allclose(result.outputs["out"], want, rtol=1e-5, atol=1e-6)


def test_eight_threads_and_two_forks_share_one_entity(mish):
    assert_right(mish, 0)
    worker, enough = worker_of(mish), threading.Event()

    def call(first):
        for seed in range(first, first + 8):
            assert_right(mish, seed)

    def keep_calling(first):
        call(first)
        while not enough.wait(0.1):
            assert_right(mish, first)

    with ThreadPoolExecutor(8) as threads:
        running = [threads.submit(keep_calling, 100 * each) for each in range(8)]
        try:
            for child in [forked(call, 1000), forked(call, 2000)]:
                assert_succeeds(child)
        finally:
            enough.set()
    for each in running:
        each.result()
    assert worker_of(mish) == worker


def test_a_fork_during_a_call_leaves_the_parents_worker_alone(tmp_path):
    (tmp_path / "scellis.toml").touch()
    (tmp_path / "entities").mkdir()
    body = "while (ctx.read(x)[0] > 0) {}\nreturn x;\n"
    for name, text in block("user/me/spin", body=body).items():
        (tmp_path / "entities" / name).write_text(text)
    workspace = scellis.Workspace(tmp_path, offline=True, device="reference")
    spin, stream = workspace.load("user/me/spin"), scellis.Stream()
    spin([0])
    worker = worker_of(spin)
    idle = worker.cpu_times().user

    def child():
        assert spin([-1]).tolist() == [-1]
        assert worker_of(spin) != worker
        assert "fork" in refusal(stream.submit, spin, [0])[0].message
        workspace.close()

    with ThreadPoolExecutor(1) as threads, workspace:
        endless = threads.submit(spin, [1])
        wait_until(lambda: worker.cpu_times().user > idle + 0.05)
        assert_succeeds(forked(child))
        assert not endless.done() and worker.status() != psutil.STATUS_ZOMBIE
        worker.kill()
        with pytest.raises(scellis.ScellisError, match="crashed"):
            endless.result()
        assert spin([-2]).tolist() == [-2]


@pytest.mark.parametrize("looks_alive", [False, True])
def test_a_worker_killed_while_idle_costs_the_next_call_only_time(plain, looks_alive):
    neg = plain.load("neg")
    neg([1])
    worker = worker_of(neg)
    if looks_alive:
        worker.suspend()
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
        threading.Timer(0.1, worker.kill).start()
    else:
        worker.kill()
    assert neg([2]).tolist() == [-2]
    assert worker_of(neg) != worker
