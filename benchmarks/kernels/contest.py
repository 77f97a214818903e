"""The sides' processes, taking turns at a row, with every turn's result checked."""

import json
import os
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.kernels.on_numpy import truth
from benchmarks.kernels.rows import ROWS
from benchmarks.processes import ROOT, BenchmarkError, expect
from benchmarks.report import SCELLIS, Spread

TOLERANCE = 1e-4
_TURN_SECONDS = 0.1
_PAUSE_SECONDS = 0.05  # Thread pools spin for a while after their work.

Times = dict[str, dict[str, Spread]]  # milliseconds, by mode and by side


class Process:
    def __init__(self, name: str, python: Path, workspace: Path, home: Path) -> None:
        quiet = {"NODEVICE_SELECT": "1", "XDG_RUNTIME_DIR": str(workspace.parent)}
        self._process = subprocess.Popen(
            [python, "-m", "benchmarks.kernels.side", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=workspace,
            env={**quiet, **os.environ, "PYTHONPATH": str(ROOT), "SCELLIS_HOME": str(home)},
        )

    def ask(self, *request: Any) -> Any:
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "its process ended"}')
        expect("error" not in answer, answer.get("error"))
        return answer["value"]

    def close(self) -> None:
        self._process.communicate()


def check(got: Any, want: Any) -> None:
    expect(got.shape == want.shape, f"its result has the shape {got.shape}, not {want.shape}")
    error = np.max(np.abs(got - want) / (np.abs(want) + np.abs(want).mean()))
    expect(error <= TOLERANCE, f"its result is wrong, by a relative error of {error:.1e}")


class Contest:
    """One row. A peer that fails is noted and left out; a failure of ours ends the benchmark."""

    def __init__(self, row: str, seed: int, sides: dict[str, Process], scratch: Path) -> None:
        self._row, self._seed, self._sides = row, seed, sides
        self._result_file = scratch / "result.npy"
        self._want = truth(ROWS[row], ROWS[row].inputs(seed))
        self._turns: dict[str, dict[str, list[float]]] = {}  # by side and by mode
        self.failures: dict[str, str] = {}

    def run(self, rounds: int) -> Times:
        for step in (self._prepare, *[self._take_turn] * rounds):
            for name in [name for name in self._sides if name not in self.failures]:
                try:
                    step(name)
                except BenchmarkError as error:
                    expect(name != SCELLIS, f"{self._row}: {error}")
                    self.failures[name] = str(error)
                    self._turns.pop(name, None)
        return {
            mode: {name: _spread(own[mode]) for name, own in self._turns.items() if mode in own}
            for mode in self._turns[SCELLIS]
        }

    def _prepare(self, name: str) -> None:
        modes = self._sides[name].ask("prepare", self._row, self._seed)
        if name != "numpy":
            theirs, ours = (self._sides[each].ask("drivers") for each in (name, SCELLIS))
            expect(theirs == ours, f"it loaded the drivers {theirs}, and Scellis {ours}")
        self._turns[name] = {mode: [] for mode in modes if mode in self._turns.get(SCELLIS, modes)}

    def _take_turn(self, name: str) -> None:
        time.sleep(_PAUSE_SECONDS)
        for mode, medians in self._turns[name].items():
            times = self._sides[name].ask("turn", mode, _TURN_SECONDS, str(self._result_file))
            check(np.load(self._result_file), self._want)
            medians.append(statistics.median(times) * 1000)


def _spread(turns: list[float]) -> Spread:
    return Spread(statistics.median(turns), min(turns), max(turns))
