"""SeaweedFS on loopback, as the S3 server."""

import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from obstore.exceptions import BaseError
from obstore.store import S3Store

_KINDS = "", ".grpc"
BUCKET = "registries"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "only-on-loopback"}
NO_SEAWEEDFS = "no SeaweedFS: `scripts/setup --tests` installs it, and needs micromamba for that"
WEED = shutil.which("weed", path=Path(__file__).parents[2] / ".seaweedfs/bin") or shutil.which(
    "weed"
)


def use_endpoint(patch, endpoint):
    """Leave no setting that could send a request, or the user's credentials, elsewhere."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            patch.delenv(name)
    for name, value in (CREDENTIALS | {"AWS_ENDPOINT_URL": endpoint}).items():
        patch.setenv(name, value)


@contextmanager
def seaweedfs():
    """Yield the endpoint, once its bucket takes writes."""
    names = [
        f"{each}.port{kind}" for each in ("master", "volume", "filer", "s3") for kind in _KINDS
    ]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [WEED, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-s3", "-s3.port.iceberg=0"]
        command += ["-master.volumeSizeLimitMB=64", "-volume.max=32"]
        command += [f"-{each}.localSocket={folder}/{each}.sock" for each in ("filer", "s3")]
        command += [f"-{name}={port}" for name, port in ports.items()]
        options = {"cwd": folder, "env": CREDENTIALS, "stdout": output, "stderr": output}
        with subprocess.Popen(command, **options) as server:
            try:
                if not _make_bucket(server, ports, options):
                    output.seek(0)
                    raise RuntimeError(f"SeaweedFS did not start: {output.read()[-3000:]}")
                yield f"http://127.0.0.1:{ports['s3.port']}"
            finally:
                server.kill()


@contextmanager
def shared_seaweedfs(folder):
    """One server for all processes that name this folder. Its starter waits for the others."""
    address = folder / "seaweedfs.url"
    with ExitStack() as stack:
        users = stack.enter_context((folder / "seaweedfs.users").open("a"))
        with FileLock(folder / "seaweedfs.lock"):
            fcntl.flock(users, fcntl.LOCK_SH)
            if not address.exists():
                address.write_text(stack.enter_context(seaweedfs()))
                stack.callback(address.unlink)
                stack.callback(fcntl.flock, users, fcntl.LOCK_EX)
        yield address.read_text()


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def _make_bucket(server, ports, options):
    master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
    filer = f"-filer=127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}"
    store = S3Store(
        BUCKET,
        endpoint=f"http://127.0.0.1:{ports['s3.port']}",
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
        **{name.removeprefix("AWS_").lower(): value for name, value in CREDENTIALS.items()},
    )
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, BaseError, subprocess.TimeoutExpired):
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            order = f"s3.bucket.create -name {BUCKET}\n".encode()
            subprocess.run([WEED, "shell", master, filer], input=order, timeout=30, **options)
            for _ in range(3):  # A new server stalls for some 13 s after its first write.
                store.put(os.urandom(8).hex(), b"ready", mode="create")
            return True
        time.sleep(0.2)
    return False
