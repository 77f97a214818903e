"""`scellis doctor`: one line for each check, as it ends."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from typer import Exit, Typer

import scellis
from scellis.cli.options import Device, Json, Offline
from scellis.cli.output import report
from scellis.entities.errors import Place

if TYPE_CHECKING:
    from scellis.doctor.checks import Check

app = Typer()


@app.command()
def doctor(device: Device = "auto", offline: Offline = False, json: Json = False) -> None:
    """Say what this machine and this workspace lack, and how to get it."""
    from scellis.doctor.checks import checks

    done = []
    with scellis.Workspace(offline=offline, device=device).session() as session:
        for check in checks(session):
            done.append(check)
            if not json:
                report(False, None, _lines(check))
    errors = [each for check in done if check.state == "blocked" for each in check.problems]
    report(json, {"checks": done, "errors": errors}, ())
    if errors:
        raise Exit(1)


def _lines(check: "Check") -> Iterator[str]:
    head = f"{check.state:<8} {check.name}:"
    if check.found:
        yield f"{head} {check.found}"
    for each in check.problems:
        place = f"{Place(each.file, each.line, each.column)}: " if each.file else ""
        yield f"{head} {place}{each.message}"
        if each.hint:
            yield f"{'':<8} hint: {each.hint}"
