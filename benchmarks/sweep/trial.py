"""One size of one part: a folder, a home, a registry, and the times that were taken there."""

import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.processes import expect, serving, url_of
from benchmarks.sweep.inputs import Published
from scellis.cli.main import invoke

SCELLIS = Path(sys.executable).with_name("scellis")

Check = Callable[[Any], object]


class Trial(ExitStack):
    """A row is named by its command or endpoint, and after a comma by what sets it apart."""

    def __init__(self, folder: Path, size: int, seed: int, *, quick: bool) -> None:
        super().__init__()
        self.folder, self.size, self.seed, self.quick = folder, size, seed, quick
        self.workspace, self.data = folder, folder / "registry" / "data"
        self.published = Published(size, seed, self.data)
        start = time.perf_counter()
        self.url = url_of(self.enter_context(serving(SCELLIS, self.data.parent)))
        self.seconds = {"serve": time.perf_counter() - start}

    def time(self, row: str, *arguments: object, check: Check, stdin: str = "") -> Any:
        start = time.perf_counter()
        printed = self._printed([*row.partition(",")[0].split(), *map(str, arguments)], stdin)
        self.seconds[row] = time.perf_counter() - start
        print(f"{self.size:,} entities: {row}, {self.seconds[row]:.2f} s", file=sys.stderr)
        expect(bool(check(document := json.loads(printed))), f"`{row}` printed {printed:.1000}")
        return document

    def prepare(self, *words: object) -> Any:
        return json.loads(self._printed(list(map(str, words)), ""))

    def _printed(self, words: list[str], stdin: str) -> str:
        env = {"SCELLIS_HOME": str(self.folder / "home"), "SCELLIS_REGISTRY": self.url}
        run = _in_process if self.quick else _as_process
        status, printed = run([*words, "--json"], self.workspace, env, stdin)
        expect(status == 0, f"`{' '.join(words)}` failed: {printed:.2000}")
        return printed


def _as_process(words: list[str], cwd: Path, env: dict[str, str], stdin: str) -> tuple[int, str]:
    done = subprocess.run(
        [SCELLIS, *words],
        cwd=cwd,
        env=os.environ | env,
        input=stdin,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout + (done.stderr if done.returncode else "")


def _in_process(words: list[str], cwd: Path, env: dict[str, str], stdin: str) -> tuple[int, str]:
    typed, printed = (io.TextIOWrapper(io.BytesIO(each.encode())) for each in (stdin, ""))
    with chdir(cwd), patch.dict(os.environ, env), patch.multiple(sys, stdin=typed, stdout=printed):
        status = invoke(words)
    printed.seek(0)
    return status, printed.read()
