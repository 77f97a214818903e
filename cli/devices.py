"""`scellis devices`: profiles, limits, and what receipts say of each op."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from typer import Typer

import scellis
from scellis.cli.options import Json
from scellis.cli.output import counted, note, report

if TYPE_CHECKING:
    from scellis.entities.schema.signature import DType
    from scellis.running.capabilities import Device, State

app = Typer()


@app.command()
def devices(json: Json = False) -> None:
    """List what --device can name, with its limits and the ops that are proven on it."""
    found = scellis.Workspace(offline=True).devices()
    for text in found.notes:
        note(text)
    report(json, found, (line for each in found.devices for line in _described(each)))


def _described(device: "Device") -> Iterator[str]:
    yield f"{device.name}: {device.adapter}, {device.driver}"
    facts = {
        "plug-in": device.plugin,
        "dtypes": ", ".join(device.dtypes or ()),
        "features": ", ".join(device.features or ()),
        "limits": "; ".join(f"{name} {most:,}" for name, most in (device.limits or {}).items()),
    }
    yield from (f"  {name}: {text}" for name, text in facts.items() if text)
    if device.capabilities:
        yield from (f"  {line}" for line in _table(device.name, device.capabilities))


def _table(device: str, ops: "Mapping[str, Mapping[DType, State]]") -> Iterator[str]:
    """A row for each op that has a receipt, and a count of the rest."""
    tried = {op: row for op, row in ops.items() if set(row.values()) - {"untried", "unsupported"}}
    dtypes = sorted({dtype for row in tried.values() for dtype in row})
    rows = [[op, *(row.get(dtype, "-") for dtype in dtypes)] for op, row in tried.items()]
    widths = [max(map(len, column)) for column in zip(["op", *dtypes], *rows, strict=True)]
    for cells in [["op", *dtypes], *rows] if rows else ():
        yield "  ".join(map(str.ljust, cells, widths)).rstrip()
    if rest := len(ops) - len(tried):
        yield f"no receipt for {counted(rest, 'op')}: `scellis prove OP --device {device}`"
