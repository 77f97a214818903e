"""Installing Scellis, serving a registry and timing a command, each as a user would."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import urllib3

ROOT = Path(__file__).resolve().parent.parent
START_SECONDS = 60
_METER = Path(__file__).with_name("meter.py")


class Cost(NamedTuple):
    wall: float  # seconds
    cpu: float  # seconds, user and system
    peak: float  # resident MiB


class BenchmarkError(Exception):
    """A command failed, or its result is wrong, so its time means nothing."""


def install(folder: Path) -> Path:
    """Install this checkout into an environment in `folder`, and return its `scellis`."""
    # From a copy, so that no earlier build's files get into the wheel.
    unwanted = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.rmtree(folder / "source", ignore_errors=True)
    source = shutil.copytree(ROOT, folder / "source", ignore=unwanted)
    scripts = folder / "venv" / "bin"
    _succeed([sys.executable, "-m", "venv", folder / "venv"])
    pins = ("--constraint", source / "constraints.txt")
    _succeed([scripts / "python", "-m", "pip", "install", "--quiet", *pins, source])
    return scripts / "scellis"


@dataclass(frozen=True)
class Scellis:
    program: Path
    url: str

    def time(self, folder: Path, home: Path, *arguments: str) -> tuple[float, Any]:
        """The wall time of the whole process, and what it printed."""
        start = time.perf_counter()
        output = _succeed([self.program, *arguments, "--json"], cwd=folder, env=self._env(home))
        return time.perf_counter() - start, json.loads(output)

    def time_python(self, script: Path, *arguments: str) -> tuple[float, str]:
        """The same for a script that this program's interpreter runs."""
        start = time.perf_counter()
        output = _succeed([self.program.with_name("python"), script, *arguments])
        return time.perf_counter() - start, output

    def cost(self, folder: Path, home: Path, *arguments: str) -> tuple[Cost, str]:
        """What the whole process cost, and what it printed."""
        command: list[str | Path] = [sys.executable, "-IS", _METER, self.program, *arguments]
        output = _succeed(command, cwd=folder, env=self._env(home))
        printed, _, figures = output.rstrip().rpartition("\n")
        return Cost(*map(float, figures.split())), printed

    def _env(self, home: Path) -> dict[str, str]:
        return {**os.environ, "SCELLIS_HOME": str(home), "SCELLIS_REGISTRY": self.url}


@contextmanager
def serving(program: Path, folder: Path) -> Iterator[int]:
    """Run `scellis serve` on the registry in `folder/data`, and yield its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder.mkdir(parents=True, exist_ok=True)
    command = [program, "serve", "--port", str(port), "--data", folder / "data"]
    env = {**os.environ, "SCELLIS_HOME": str(folder / "home")}
    log = folder / "server.log"
    with (
        log.open("wb") as sink,
        subprocess.Popen(command, env=env, stdout=sink, stderr=sink) as run,
    ):
        try:
            _wait_until_ready(run, port, log)
            yield port
        finally:
            run.terminate()


def url_of(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def _wait_until_ready(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(urllib3.exceptions.HTTPError):
            if urllib3.request("GET", f"{url_of(port)}/healthz", retries=False).status == 200:
                return
        time.sleep(0.05)
    raise BenchmarkError(f"the registry didn't start: {log.read_text()[-2000:]}")


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise BenchmarkError(otherwise)


def _succeed(command: list[str | Path], **options: Any) -> str:
    # No `timeout`: with one, subprocess polls for the exit, which adds to short times.
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options
    )
    if done.returncode:
        shown = " ".join(map(str, command))
        raise BenchmarkError(f"`{shown}` failed: {(done.stdout + done.stderr)[-2000:]}")
    output: str = done.stdout
    return output
