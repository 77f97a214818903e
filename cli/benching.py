"""The command that times an entity."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, Typer

import scellis
from scellis.cli.options import Allow, Device, Json, Locked, Mode, Offline, Ref, Timeout
from scellis.cli.output import ask, note, report
from scellis.cli.running import pairs

if TYPE_CHECKING:
    from scellis.running.benching import Bench, Timed, Times

app = Typer()

_HEAD = ("kernel", "source", "host ms", "resident ms", "first ms", "GB/s", "oracle / this", "error")


@app.command()
def bench(
    ref: Ref,
    inputs: Annotated[
        list[str] | None,
        Option("-i", "--input", metavar="NAME=VALUE", help="As for run; the others are made up."),
    ] = None,
    attr: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set an attr.")] = None,
    size: Annotated[
        list[str] | None, Option(metavar="SYMBOL=N", help="Size a symbol, or ..., of a shape.")
    ] = None,
    dtype: Annotated[str | None, Option(help="The dtype of the made-up inputs.")] = None,
    allow: Allow = None,
    mode: Mode = "prod",
    device: Device = "auto",
    timeout: Timeout = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Time a block, or each kernel of an op beside the NumPy oracle."""
    from scellis.cli import values

    given, attrs, sizes = pairs(inputs, "-i"), pairs(attr, "--attr"), _sizes(size)
    with scellis.Workspace(
        locked=locked,
        offline=offline,
        allow=allow or (),
        device=device,
        mode=mode,
        timeout=timeout,
        ask=ask,
    ) as workspace:
        if given or attrs:
            record = workspace.load(ref).record
            workspace.close()  # Its worker would take the processor from the timed one.
            given, attrs = values.read_inputs(given, record), values.read_attrs(attrs, record)
        figures = workspace.bench(ref, given, attrs, sizes=sizes, dtype=dtype)
    for text in figures.notes:
        note(text)
    report(json, figures, _lines(figures))


def _sizes(arguments: list[str] | None) -> dict[str, int]:
    try:
        return {name: int(text) for name, text in pairs(arguments, "--size").items()}
    except ValueError:
        raise BadParameter("a size is an integer", param_hint="--size") from None


def _lines(figures: "Bench") -> Iterator[str]:
    yield f"{figures.ref} on {figures.device}"
    for name, tensor in figures.inputs.items():
        yield f"  {name}: {tensor['dtype']} {list(tensor['shape'])}"
    table = [_HEAD, *(_cells(row) for row in figures.rows if not row.skipped)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield from ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
    yield from (f"{row.kernel} is not timed: {row.skipped}" for row in figures.rows if row.skipped)


def _cells(row: "Timed") -> tuple[str, ...]:
    numbers = (row.first_ms, row.gigabytes_per_second, row.speedup, row.error)
    times = map(_times, (row.host, row.resident))
    return row.kernel or "-", row.source, *times, *map(_number, numbers)


def _times(times: "Times | None") -> str:
    if times is None:
        return "-"
    return f"{_number(times.median)} ({_number(times.low)} to {_number(times.high)})"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.{2 if value < 100 else 0}f}"
