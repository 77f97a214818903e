"""`scellis train`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import scellis
from scellis.cli.options import Allow, Device, Json, Locked, Mode, Offline, Ref
from scellis.cli.output import ask, counted, note, report
from scellis.entities.names import parse_ref, stem_of
from scellis.entities.workspace_files import FOLDER

app = Typer()


@app.command()
def train(
    recipe: Ref,
    output: Annotated[
        Path | None,
        Option("-o", "--output", help="The weights; by default trained/NAME.safetensors."),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="The loss plot; by default a .svg beside the weights.")
    ] = None,
    clients: Annotated[
        int | None, Option(min=1, metavar="N", help="Split the data over simulated clients.")
    ] = None,
    allow: Allow = None,
    mode: Mode = "prod",
    device: Device = "auto",
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Train a model by a recipe, at its pins."""
    with scellis.Workspace(
        locked=locked, offline=offline, allow=allow or (), device=device, mode=mode, ask=ask
    ) as workspace:
        # Outside entities/, so that no model's own weights are replaced unasked.
        root = workspace.root or Path.cwd()
        folder = Path(os.path.relpath(root / "trained"))
        output = output or folder / f"{stem_of(parse_ref(recipe).id)}.safetensors"
        adopted = output.resolve().is_relative_to((root / FOLDER).resolve())
        plot = plot or (folder if adopted else output.parent) / f"{output.stem}.svg"
        trained = workspace.train(recipe, clients=clients, output=output, plot=plot)
    for text in trained.notes:
        note(text)
    losses, files = trained.losses, list(map(str, trained.files))
    document = {
        "recipe": trained.recipe,
        "device": trained.device,
        "losses": losses,
        "metrics": trained.metrics,
        "files": files,
    }
    lines = [
        f"Trained {trained.recipe} in {counted(len(losses), 'step')} on {trained.device}",
        f"  batch loss: {losses[0]:.4g} at first, {losses[-1]:.4g} at last",
        *(f"  held-out {name}: {score:.4g}" for name, score in trained.metrics.items()),
        *(f"Wrote {file}" for file in files),
    ]
    report(json, document, lines)
