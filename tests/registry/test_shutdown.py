"""A signal ends the server only after the requests in flight."""

import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from scellis.registry.client import transport

from support.packing import Workshop
from support.registries import client, refused, running_registry

SHOP = Workshop()
PACK = SHOP.pack(SHOP.block("same"), SHOP.block("endless", body="for (;;) {}"))


def run(url, name):
    return url.request("POST", "/v1/run", {"ref": f"user/ada/{name}", "inputs": {"x": 1}})


def wait_for_runs(url, number):
    while f"scellis_runs {number}.0".encode() not in url.request("GET", "/metrics").data:
        time.sleep(0.02)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_runs_get_the_grace_and_then_their_workers_end(tmp_path, home, how):
    options = {"run_seconds": 600, "grace_seconds": 1, "run_workers": 1}
    with running_registry(tmp_path, **options) as url, ThreadPoolExecutor() as pool:
        client(url, home).publish(PACK)
        assert run(url, "same").status == 200
        endless = [pool.submit(run, url, "endless") for _ in range(2)]
        wait_for_runs(url, 2)
        workers = psutil.Process(url.process.pid).children(recursive=True)
        assert url.stop(how) == 0
        assert workers and not any(worker.is_running() for worker in workers)
        assert all(each.result().status == 429 for each in endless)


def test_a_publish_that_is_halfway_at_the_signal_is_committed(tmp_path, home, monkeypatch):
    sized, signalled = transport._sized, threading.Event()

    def halting(chunks):
        body = b"".join(chunks)
        yield body[:100]
        url.request("GET", "/healthz")  # By its answer, the server has seen the upload begin.
        url.process.send_signal(signal.SIGTERM)
        with suppress(ConnectionError):
            while True:
                socket.create_connection(("127.0.0.1", url.port)).close()
                time.sleep(0.02)
        signalled.set()
        yield body[100:]

    def sending(body, *more):
        return halting(sized(body, *more)) if hasattr(body, "read") else sized(body, *more)

    with running_registry(tmp_path) as url, monkeypatch.context() as patch:
        patch.setattr(transport, "_sized", sending)
        with refused("failed", "can't reach"):  # for the Pack's tiers
            client(url, home).publish(PACK)
        assert signalled.is_set() and url.process.wait(20) == 0
    with running_registry(tmp_path) as url:
        assert url.request("GET", "/v1/entities/user/ada/same").status == 200
