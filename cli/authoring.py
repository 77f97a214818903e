"""Commands that start a workspace or an entity."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import scellis
from scellis.cli import completion
from scellis.cli.options import Json, Offline, Ref
from scellis.cli.output import report

app = Typer()


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="It is made if need be.")] = Path(),
    name: Annotated[
        str | None, Option(metavar="OWNER/NAME", help="The Pack's name; by default me/<folder>.")
    ] = None,
    json: Json = False,
) -> None:
    """Start a workspace."""
    from scellis.authoring.scaffolding import init

    created = init(folder, name)
    hint = "Next, in that folder: scellis new elementwise NAME"
    report(json, created, [f"Started {created.pin} in {folder.resolve()}", hint])


@app.command()
def new(
    taxonomy: Annotated[
        str,
        Argument(
            help="Such as elementwise, reduction, kernel, function or composite.",
            autocompletion=completion.taxonomies,
        ),
    ],
    name: Annotated[str, Argument(help="user/OWNER/NAME, or NAME under the owner of [pack].")],
    json: Json = False,
) -> None:
    """Write a working skeleton of an entity."""
    created = scellis.Workspace().new(taxonomy, name)
    report(json, created, [f"Created {created.pin}", *(f"  {file}" for file in created.files)])


@app.command()
def fork(
    ref: Ref,
    name: Annotated[
        str | None, Argument(help="By default its own last name, under the owner of [pack].")
    ] = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Copy any entity under your own name, with its origin recorded."""
    forked = scellis.Workspace(offline=offline).fork(ref, name)
    licence = forked.origin.license or "no licence"
    head = f"Forked {forked.origin.ref} ({licence}) as {forked.pin}"
    report(json, forked, [head, *(f"  {file}" for file in forked.files)])
