"""Time every command and endpoint on a small and a large input, of a shape that a seed picks."""

import argparse
import random
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from typer import Typer
from typer.main import get_command

from benchmarks.processes import BenchmarkError, expect
from benchmarks.sweep import authoring, endpoints, operating, relaying, using
from benchmarks.sweep.trial import Trial
from scellis.cli.application import application
from scellis.entities.errors import ScellisError
from scellis.registry.server.app import ENDPOINTS
from scellis.registry.server.openapi import template

PARTS = {
    "using": using.sweep,
    "authoring": authoring.sweep,
    "operating": operating.sweep,
    "endpoints": endpoints.sweep,
    "relaying": relaying.sweep,
}
UNTIMED = {
    "bench": "it is a timer itself, and repeats each kernel for a set time",
    "studio": "it serves until it is stopped",
    "mcp": "it serves until it is stopped",
}


def commands(app: Typer) -> Iterator[str]:
    def below(command: object, words: tuple[str, ...]) -> Iterator[str]:
        if not (children := getattr(command, "commands", {})):
            yield " ".join(words)
        for name, child in children.items():
            yield from below(child, (*words, name))

    return below(get_command(app), ())


def without_row(rows: Collection[str]) -> set[str]:
    offered = {*commands(application()), *(f"{e.method} {template(e)}" for e in ENDPOINTS)}
    return offered - {row.partition(",")[0] for row in rows} - UNTIMED.keys()


def measure(part: str, size: int, seed: int, *, quick: bool) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory(prefix="scellis-bench-") as folder,
        Trial(Path(folder), size, seed, quick=quick) as trial,
    ):
        PARTS[part](trial)
        return trial.seconds


def table(sizes: list[int], columns: list[dict[str, float]]) -> Iterator[str]:
    yield f"| Work | {' | '.join(f'{size:,} entities, ms' for size in sizes)} | Growth |"
    yield "| --- " * (len(sizes) + 2) + "|"
    for row in columns[0]:
        name, comma, rest = row.partition(",")
        times = " | ".join(f"{1000 * column[row]:,.1f}" for column in columns)
        yield f"| `{name}`{comma}{rest} | {times} | {columns[-1][row] / columns[0][row]:.1f} |"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks commands", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10_000), help="by default a new one")
    add("--sizes", type=int, nargs="+", default=[40, 2000], metavar="N")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--quick", action="store_true", help="10 entities, with the commands in this process")
    options = parser.parse_args()
    if min(options.sizes) < 10 or options.seed < 0:
        parser.error("--sizes start at 10, and --seed at 0")
    options.sizes = [10] if options.quick else sorted(set(options.sizes))
    return options


def main() -> None:
    options = parse_options()
    columns: list[dict[str, float]] = [{} for _ in options.sizes]
    print(f"Seed {options.seed}.\n", flush=True)
    try:
        for part in options.parts:
            for size, column in zip(options.sizes, columns, strict=True):
                column |= measure(part, size, options.seed, quick=options.quick)
        if PARTS.keys() <= set(options.parts):
            missing = sorted(without_row(columns[0]))
            expect(not missing, f"there is no row for {', '.join(missing)}")
    except (BenchmarkError, ScellisError) as error:
        sys.exit(f"no figures: {error}")
    print("\n".join(table(options.sizes, columns)))
    print("".join(f"\n`{name}` has no row: {reason}." for name, reason in UNTIMED.items()))


if __name__ == "__main__":
    main()
