import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.runtime.workers.process import Worker, time_limit
from scellis.runtime.workers.scratch import Scratch

from support.authoring import refusal
from support.embedding import wait_until

ROOMY = {"seconds": 60, "memory": 2048 * MIB}


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    worker = Worker("support.sample_worker")
    yield worker
    worker.close()


def test_arrays_cross_unchanged(worker):
    arrays = [
        np.arange(24, dtype=np.float16).reshape(2, 3, 4).transpose(2, 0, 1),
        np.array(True),
        np.zeros((0, 3), np.uint32),
        np.arange(1_000_000, dtype=np.float32),
    ]
    for sent, got in zip(arrays, worker.call("echo", arrays, **ROOMY), strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)


@pytest.mark.parametrize("shared", [True, False])
def test_large_arrays_cross_in_shared_memory_or_without(worker, monkeypatch, shared):
    if not shared:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    elif not hasattr(os, "memfd_create"):
        pytest.skip("this system has no memfd")
    random = np.random.default_rng(0)
    sizes = [5 * MIB + 1, 3, 1 << 16, 0, 4 * MIB, (1 << 16) - 1, MIB]
    arrays = [random.integers(256, size=size, dtype=np.uint8) for size in sizes]
    process = psutil.Process(worker.call("pid", **ROOMY))
    got = worker.call("relay", arrays, callbacks={"back": lambda each: each[::-1]}, **ROOMY)
    worker.call("echo", np.zeros(8 * MIB, np.uint8), **ROOMY)  # It fills the whole window again.
    for sent, received in zip(arrays, got[::-1], strict=True):
        np.testing.assert_array_equal(received, sent, strict=True)
    if sys.platform == "linux":
        assert (process.io_counters().write_chars < MIB) == shared


def test_refusals_cross_both_ways_and_leave_the_worker_alive(worker):
    def back(_):
        raise ScellisError.of("consent", "no")

    pid = worker.call("pid", **ROOMY)
    (problem,) = refusal(worker.call, "refuse", **ROOMY)
    assert (problem.code, problem.message, problem.hint) == ("input", "not like that", "like this")
    assert refusal(worker.call, "relay", callbacks={"back": back}, **ROOMY)[0].code == "consent"
    assert worker.call("pid", **ROOMY) == pid


@pytest.mark.parametrize(
    ("method", "limits", "code", "cause"),
    [
        ("spin", {"seconds": 0.3}, "limit", "time limit of 0.3 s"),
        ("hoard", {"memory": 200 * MIB}, "limit", "memory limit of 200 MiB"),
        ("crash", {}, "failed", "crashed"),
    ],
)
def test_a_bad_call_ends_the_process_and_the_next_call_works(worker, method, limits, code, cause):
    pid = worker.call("pid", **ROOMY)
    (problem,) = refusal(worker.call, method, **ROOMY | limits)
    assert problem.code == code and cause in problem.message
    assert not psutil.pid_exists(pid)
    assert worker.call("echo", 7, **ROOMY) == 7


def test_only_untimed_callbacks_are_free(worker):
    worker.call("pid", **ROOMY)
    options = ROOMY | {"seconds": 0.5, "callbacks": {"back": lambda _: time.sleep(0.8) or "late"}}
    assert worker.call("relay", untimed=["back"], **options) == "late"
    assert refusal(worker.call, "relay", **options)[0].code == "limit"


def test_an_outer_time_limit_is_no_refusal_inside_its_block(worker):
    with pytest.raises(ScellisError, match=r"time limit of 0\.5 s"), time_limit(0.5):
        try:
            worker.call("spin", **ROOMY)
        except ScellisError:
            pytest.fail("a proof would record this as the kernel's failure")


def test_ctrl_c_ends_the_worker(worker, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def back(_):
        signal.raise_signal(signal.SIGINT)

    pid = worker.call("pid", **ROOMY)
    with pytest.raises(KeyboardInterrupt):
        worker.call("relay", callbacks={"back": back}, **ROOMY)
    assert not psutil.pid_exists(pid)
    assert worker.call("echo", 7, **ROOMY) == 7


def test_closing_during_a_call_refuses_it(worker):
    closer = threading.Timer(0.2, worker.close)
    worker.call("pid", **ROOMY)
    closer.start()
    assert refusal(worker.call, "spin", **ROOMY)[0].code == "failed"
    closer.join()


def test_the_worker_outlives_the_thread_that_started_it(worker):
    pids = []
    thread = threading.Thread(target=lambda: pids.append(worker.call("pid", **ROOMY)))
    thread.start()
    thread.join()
    assert worker.call("pid", **ROOMY) == pids[0]


def test_a_spinning_worker_dies_with_its_parent(worker):
    script = """if True:
        from scellis.runtime.workers.process import Worker
        worker = Worker("support.sample_worker")
        print(worker.call("pid", seconds=60, memory=1 << 31), flush=True)
        worker.call("spin", seconds=60, memory=1 << 31)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        while child.status() != psutil.STATUS_RUNNING:
            time.sleep(0.01)
        parent.kill()
    for _ in range(1000):
        try:
            if child.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.01)
    child.kill()
    pytest.fail("the worker is an orphan")


def test_a_new_worker_removes_the_folders_that_nobody_claims(worker, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    living, abandoned = Scratch(), Scratch()
    abandoned.let_go()
    worker.call("pid", **ROOMY)
    wait_until(lambda: not abandoned.path.exists())
    worker.close()
    assert list(tmp_path.iterdir()) == [living.path]
    living.remove()


def test_the_worker_inherits_no_secret_module_or_terminal(worker, tmp_path, monkeypatch, capfd):
    (tmp_path / "numpy.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert (
        not {"AWS_SECRET_ACCESS_KEY", "SCELLIS_HOME"} & worker.call("environment", **ROOMY).keys()
    )
    assert worker.call("chatter", **ROOMY) == "clear"
    assert tuple(capfd.readouterr()) == ("", "")


def test_the_worker_cannot_open_the_users_files(worker, tmp_path, monkeypatch):
    landlock = pytest.importorskip("landlock")
    try:
        landlock.landlock_abi_version()
    except landlock.LandlockError:
        pytest.skip("this kernel has no Landlock")
    files = ["project/data.txt", "modules/home/key", "modules/helper.py"]
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    # The home stays hidden even inside a folder that Python must read.
    monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "modules/home"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "modules"), prepend=os.pathsep)

    def touch(name, mode):
        return worker.call("touch", (str(tmp_path / name), mode), **ROOMY)

    assert [touch(name, "r") for name in files] == ["denied", "denied", "opened"]
    assert touch(f"/proc/{os.getpid()}/environ", "r") == "denied"  # It may hold a passphrase.
    assert touch("modules/helper.py", "a") == touch("project/new.txt", "w") == "denied"
