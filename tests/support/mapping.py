"""Editing a file through a memory map."""

import mmap
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def mapped(path):
    kind = subprocess.run(["stat", "-f", "-c", "%T", path], capture_output=True, check=False)
    if kind.returncode or kind.stdout.strip() == b"tmpfs":
        pytest.skip("this file system may set no time for a write to a map")
    with path.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as memory:
        yield memory
