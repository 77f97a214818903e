"""A real registry in a process of its own, on a free loopback port."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import urllib3

from scellis.entities.errors import ScellisError
from scellis.registry.client.registries import Registries
from scellis.registry.protocol.routes import Route

_SERVE = """
import sys, msgspec
from scellis.registry.server.starting import serve
from scellis.registry.server.settings import Settings
serve(msgspec.json.decode(sys.argv[1], type=Settings), lambda url, key: print(url, key, flush=True))
"""


class RunningRegistry(str):
    """The URL, which also knows its process, its key and its `data`."""

    @property
    def port(self):
        return int(self.rpartition(":")[2])

    def request(self, method, path, body=None, **options):
        body = json.dumps(body) if isinstance(body, dict) else body
        with urllib3.PoolManager(retries=False, timeout=120) as pool:
            return pool.request(method, self + path, body=body, **options)

    def stop(self, how=signal.SIGTERM):
        """The exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()


@contextmanager
def running_registry(data, port=0, env=None, stderr=None, **settings):
    """Takes any field of `Settings`. To restart a registry at its URL, pass its `port`."""
    settings = json.dumps({"data": data, "port": port, **settings}, default=str)
    command = [sys.executable, "-P", "-c", _SERVE, settings]
    environment = os.environ | (env or {})
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment
    ) as process:
        announced = process.stdout.readline().split()
        assert announced, "the registry did not start"
        registry = RunningRegistry(announced[0])
        registry.key, registry.process, registry.data = announced[1], process, data
        try:
            yield registry
        finally:
            registry.stop()


def client(url, home, *, key=None, offline=False, before=None, **owners):
    """`owners` routes single owners to other URLs."""
    routes = {"default": Route(url, key)} | {name: Route(at) for name, at in owners.items()}
    return Registries(routes, home, offline=offline, before=before)


def contents(folder):
    """Every file's bytes, to show that a refusal changed nothing."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def refused(code, match=None):
    with pytest.raises(ScellisError, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value
