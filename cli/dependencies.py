"""Commands that check a workspace, and pin and fetch what it uses."""

from typing import Annotated

from typer import Option, Typer

import scellis
from scellis.cli.options import Json, Locked, Offline
from scellis.cli.output import counted, entities, report

app = Typer()


@app.command()
def check(offline: Offline = False, json: Json = False) -> None:
    """Check every record, reference, kernel and body."""
    pins = scellis.Workspace(offline=offline).check()
    report(json, {"entities": pins}, [f"Checked {entities(pins)}"])


@app.command()
def lock(
    check: Annotated[bool, Option("--check", help="Write nothing; fail if it would.")] = False,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Derive the dependencies from the call sites, pin them, and write scellis.lock."""
    result = scellis.Workspace(locked=locked, offline=offline).lock(check=check)
    count = entities(result.entities)
    line = f"Locked {count}" if result.changed else f"The lock is up to date: {count}"
    report(json, {"changed": result.changed, "entities": [*result.entities.values()]}, [line])


@app.command()
def sync(locked: Locked = False, offline: Offline = False, json: Json = False) -> None:
    """Fetch and verify all that the lock names, so that the workspace runs offline."""
    result = scellis.Workspace(locked=locked, offline=offline).sync()
    fetched = f"{result.fetched:,} fetched ({counted(result.size, 'byte')})"
    report(json, result, [f"Verified {counted(result.files, 'file')}, {fetched}"])
