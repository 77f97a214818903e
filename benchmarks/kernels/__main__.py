"""Time kernels beside onnxruntime-webgpu and tinygrad's WebGPU back end, on one adapter."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.kernels import minilm
from benchmarks.kernels.contest import Contest, Process
from benchmarks.kernels.rows import PEERS, ROWS
from benchmarks.kernels.tables import tables
from benchmarks.processes import BenchmarkError, expect
from benchmarks.report import SCELLIS
from scellis.entities.errors import ScellisError
from scellis.runtime.devices import list_profiles

HERE = Path(__file__).parent
OTHERS = (*PEERS, "wgpu", "numpy")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks kernels", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=" ".join(ROWS))
    add("--against", nargs="*", choices=OTHERS, default=OTHERS, help="the other sides")
    add("--rounds", type=int, default=5, metavar="K", help="turns for each side")
    add("--seed", type=int, default=0)
    add("--peers", type=Path, metavar="DIR", help="the peers' environment; made if it is missing")
    add("--home", type=Path, metavar="DIR", help="keep the receipts here for the next time")
    add("--quick", action="store_true", help="the small row, one round, and nothing to install")
    options = parser.parse_args()
    if options.rounds < 1 or options.seed < 0:
        parser.error("--rounds starts at 1, and --seed at 0")
    if options.quick:
        vars(options).update(rows=["small"], against=["wgpu", "numpy"], rounds=1)
    return options


def peers_python(folder: Path) -> Path:
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        _say(f"installing the peers into {folder}")
        for command in (
            [sys.executable, "-m", "venv", folder],
            [python, "-m", "pip", "install", "--quiet", "-r", HERE / "peers.txt"],
        ):
            failed = subprocess.run(command, stdout=sys.stderr, check=False).returncode
            expect(not failed, f"the peers didn't install; remove {folder} before another try")
    return python


def adapter(with_peers: bool) -> str:
    """A peer can't be told which adapter to take, so there may be only one for it."""
    profiles = [each for each in list_profiles() if not each.name.startswith("opengl")]
    names = [each.name for each in profiles]
    is_clear = len(names) == 1 if with_peers else bool(names)
    expect(is_clear, f"it takes one adapter, not {names}; choose with VK_DRIVER_FILES")
    return f"{profiles[0].adapter}, {profiles[0].driver}"


def start(options: argparse.Namespace, base: Path, stack: ExitStack) -> dict[str, Process]:
    workspace = shutil.copytree(HERE / "workspace", base / "workspace")
    if "minilm" in options.rows:
        shutil.copytree(minilm.EXAMPLE / "entities", workspace / "entities", dirs_exist_ok=True)
    home, sides = (options.home or base / "home").absolute(), {}
    for name in dict.fromkeys((SCELLIS, *options.against)):
        python = peers_python(options.peers or base / "peers") if name in PEERS else sys.executable
        sides[name] = stack.enter_context(closing(Process(name, Path(python), workspace, home)))
    return sides


def benchmark(options: argparse.Namespace, base: Path, stack: ExitStack) -> Iterator[str]:
    results, notes = {}, []
    if "minilm" in options.rows and not minilm.WEIGHTS.exists():
        options.rows = [row for row in options.rows if row != "minilm"]
        notes.append(
            "MiniLM is left out until examples/minilm/download.py has written its weights."
        )
    setup = {
        "Machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "Adapter": adapter(any(name in PEERS for name in options.against)),
        "Rounds": f"{options.rounds}, with the seed {options.seed}",
    }
    sides = start(options, base, stack)
    setup |= {name: side.ask("version") for name, side in sides.items()}
    for row in options.rows:
        _say(row)
        taking_part = (SCELLIS, *PEERS, *ROWS[row].rivals, "numpy")
        entered = {name: side for name, side in sides.items() if name in taking_part}
        contest = Contest(row, options.seed, entered, base)
        results[row] = contest.run(options.rounds)
        notes += [f"{name} can't run {row}: {why}" for name, why in contest.failures.items()]
    yield "\n".join(f"- {name}: {value}" for name, value in setup.items())
    yield from (*tables(results), *notes)


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def main() -> None:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="scellis-bench-") as base, ExitStack() as stack:
            print("\n\n".join(benchmark(options, Path(base), stack)))
    except (BenchmarkError, ScellisError) as error:
        sys.exit(f"no figures: {error}")


if __name__ == "__main__":
    main()
