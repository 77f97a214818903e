"""Scellis and its peers, each serving one package of 1 KiB from one process on loopback."""

import base64
import hashlib
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import urllib3

from benchmarks.processes import START_SECONDS, BenchmarkError, expect, url_of
from benchmarks.seeding import seed
from benchmarks.shapes import Shaped
from scellis.entities.digests import digest_of

ARTIFACT = f"// {random.Random(0).randbytes(505).hex()}\nreturn x;\n".encode()
SCELLIS = Path(sys.executable).with_name("scellis")


class Site(NamedTuple):
    url: str
    metadata: str  # a path
    artifact: str
    mention: bytes  # how the metadata names the artifact


class _OneBlock(Shaped):
    def body(self, _node: str) -> bytes:
        return ARTIFACT


def get(url: str) -> bytes:
    response = urllib3.request("GET", url, retries=False)
    expect(response.status == 200, f"{url} answered {response.status}")
    return response.data


@contextmanager
def scellis(folder: Path, *, logged: bool) -> Iterator[Site]:
    port, workload = _free_port(), _OneBlock({"block": []}, "kim".format)
    command = [SCELLIS, "serve", "--port", port, "--data", "data", *["--log-requests"] * logged]
    with _started(command, folder, port) as url:
        seed(workload, url, folder / "client")
        digest = digest_of(ARTIFACT)
        paths = f"/v1/entities/{workload.id('block')}", f"/v1/blobs/{digest}"
        yield Site(url, *paths, digest.encode())


@contextmanager
def verdaccio(folder: Path, *, logged: bool) -> Iterator[Site]:
    """With no uplink and no audit middleware it has no other host to ask."""
    (folder / "config.yaml").write_text(
        "storage: ./storage\nuplinks: {}\nweb: {enable: false}\n"
        "middlewares: {audit: {enabled: false}}\n"
        "packages: {'**': {access: $all, publish: $all}}\n"
        f"log: {{type: stdout, format: pretty, level: {'http' if logged else 'error'}}}\n"
    )
    port, file = _free_port(), "block-1.0.0.tgz"
    command = ["verdaccio", "--config", "config.yaml", "--listen", f"127.0.0.1:{port}"]
    with _started(command, folder, port) as url:
        digest = hashlib.sha1(ARTIFACT, usedforsecurity=False).hexdigest()
        dist = {"tarball": f"{url}/block/-/{file}", "shasum": digest}
        package = {
            "name": "block",
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": {"name": "block", "version": "1.0.0", "dist": dist}},
            "_attachments": {file: {"data": base64.b64encode(ARTIFACT).decode(), "length": 1024}},
        }
        answer = urllib3.request("PUT", f"{url}/block", json=package)
        expect(answer.status == 201, f"verdaccio refused the package: {answer.data!r}")
        yield Site(url, "/block", f"/block/-/{file}", digest.encode())


@contextmanager
def pypiserver(folder: Path) -> Iterator[Site]:
    port, file = _free_port(), "block-1.0.tar.gz"
    (folder / "packages").mkdir()
    (folder / "packages" / file).write_bytes(ARTIFACT)
    command = ["pypi-server", "run", "-i", "127.0.0.1", "-p", port, "--disable-fallback"]
    with _started([*command, "packages"], folder, port) as url:
        yield Site(url, "/simple/block/", f"/packages/{file}", file.encode())


@contextmanager
def nginx(folder: Path, metadata: bytes) -> Iterator[Site]:
    port = _free_port()
    (folder / "metadata").write_bytes(metadata)
    (folder / "artifact").write_bytes(ARTIFACT)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {' '.join(f'{kind}_temp_path tmp;' for kind in kinds)}\n"
        f"server {{ listen 127.0.0.1:{port}; root .; }} }}\n"
    )
    with _started(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, port) as url:
        yield Site(url, "/metadata", "/artifact", digest_of(ARTIFACT).encode())


def installed(program: str) -> bool:
    return shutil.which(program) is not None


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
        return port


@contextmanager
def _started(command: list[object], folder: Path, port: int) -> Iterator[str]:
    log, env = folder / "server.log", {**os.environ, "SCELLIS_HOME": str(folder / "home")}
    words = list(map(str, command))
    with (
        log.open("wb") as sink,
        subprocess.Popen(words, cwd=folder, env=env, stdout=sink, stderr=sink) as server,
    ):
        try:
            if not _listens(port, lambda: server.poll() is None):
                raise BenchmarkError(f"{words[0]} didn't start: {log.read_text()[-2000:]}")
            yield url_of(port)
        finally:
            server.terminate()


def _listens(port: int, alive: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while alive() and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        time.sleep(0.05)
    return False
