"""One side of the comparison, as a process that answers a JSON line with a JSON line.

The module `on_<name>` gives `version()`, and `ways(row, inputs)`: the row's calls, by mode.
"""

import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.kernels.rows import ROWS

HOST, RESIDENT = "host to host", "resident"
_WARM_UPS = 3  # tinygrad's JIT records the second call, and replays from the third.
_DRIVER = re.compile(r"/\S*(?:libvulkan_|swiftshader|libGLX_nvidia|amdvlk)[^/\s]*$", re.MULTILINE)


class Way(NamedTuple):
    call: Callable[[], Any]  # returns once the device has finished
    to_host: Callable[[Any], Any] = np.asarray


class Side:
    def __init__(self, name: str) -> None:
        self._module = importlib.import_module(f"benchmarks.kernels.on_{name}")
        self._ways: dict[str, Way] = {}

    def version(self) -> str:
        return str(self._module.version())

    def prepare(self, row: str, seed: int) -> list[str]:
        self._ways = {}
        self._ways = self._module.ways(ROWS[row], ROWS[row].inputs(seed))
        for way in [*self._ways.values()] * _WARM_UPS:
            way.call()
        return list(self._ways)

    def turn(self, mode: str, seconds: float, result_file: str) -> list[float]:
        """Call for about so long, and leave the last timed result to be checked."""
        way = self._ways[mode]
        times: list[float] = []
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            result = way.call()
            times.append(time.perf_counter() - start)
        np.save(result_file, way.to_host(result))
        return times

    def drivers(self) -> list[str]:
        """The Vulkan drivers that this process and its workers have loaded. Only Linux tells."""
        lists = Path("/proc/self/task").glob("*/children")
        processes = ["self", *(child for each in lists for child in each.read_text().split())]
        maps = (file for each in processes for file in Path("/proc", each).glob("maps"))
        return sorted({path for file in maps for path in _DRIVER.findall(file.read_text())})


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints is no answer.
    side = Side(sys.argv[1])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            answer = {"value": getattr(side, method)(*arguments)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
