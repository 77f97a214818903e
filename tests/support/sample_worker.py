"""A worker whose handlers misbehave on request."""

import os
import sys
import time
from pathlib import Path

import numpy as np

from scellis.entities.errors import ScellisError
from scellis.runtime.workers.serving import ask, serve


def spin(_):
    while True:
        pass


def hoard(_):
    kept = [np.ones(1 << 22) for _ in range(16)]
    time.sleep(60)
    return len(kept)


def refuse(_):
    raise ScellisError.of("input", "not like that", "like this")


def touch(request):
    path, mode = request
    try:
        Path(path).open(mode).close()
    except PermissionError:
        return "denied"
    return "opened"


def chatter(_):
    print("noise on stdout", flush=True)
    print("noise on stderr", file=sys.stderr, flush=True)
    return "clear"


if __name__ == "__main__":
    serve(
        {
            "echo": lambda payload: payload,
            "pid": lambda _: os.getpid(),
            "environment": lambda _: dict(os.environ),
            "crash": lambda _: os.abort(),
            "relay": lambda payload: ask("back", payload),
            **{each.__name__: each for each in (spin, hoard, refuse, touch, chatter)},
        }
    )
