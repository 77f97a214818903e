"""Looking at a loaded entity's worker, and running a function in a fork."""

import multiprocessing
import time

import psutil


def worker_of(loaded):
    return psutil.Process(loaded._engines.current()._worker._child._process.pid)


def forked(function, *arguments):
    process = multiprocessing.get_context("fork").Process(
        target=function, args=arguments, daemon=True
    )
    process.start()
    return process


def assert_succeeds(process):
    process.join(120)
    process.kill()
    assert process.exitcode == 0


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
