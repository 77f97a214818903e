"""Commands that use a device."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option, Typer

import scellis
from scellis.cli.options import Allow, Device, Json, Locked, Mode, Offline, Ref, Timeout
from scellis.cli.output import ask, note, report

app = Typer()


@app.command()
def run(
    ref: Ref,
    inputs: Annotated[
        list[str] | None,
        Option("-i", "--input", metavar="NAME=VALUE", help="A .npy, .safetensors, .json or JSON."),
    ] = None,
    attr: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set an attr.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="Write the outputs, or the picture, here.")
    ] = None,
    view: Annotated[
        str | None, Option(metavar="VIEWER", help="Show an output as SVG or PNG.")
    ] = None,
    view_output: Annotated[
        str | None, Option(metavar="NAME", help="Which output to show, of several.")
    ] = None,
    view_attr: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set an attr of the viewer.")
    ] = None,
    allow: Allow = None,
    mode: Mode = "prod",
    remote: Annotated[bool, Option("--remote", help="Let its registry run it.")] = False,
    device: Device = "auto",
    timeout: Timeout = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Run an entity at its pins."""
    given, attrs = pairs(inputs, "-i"), pairs(attr, "--attr")
    view_attrs = pairs(view_attr, "--view-attr")
    if view is None and (view_attrs or view_output):
        raise BadParameter("--view-output and --view-attr need it", param_hint="--view")
    with scellis.Workspace(
        locked=locked,
        offline=offline,
        allow=allow or (),
        device=device,
        mode=mode,
        timeout=timeout,
        ask=ask,
    ) as workspace:
        entity = workspace.load_remote(ref) if remote else workspace.load(ref)
        from scellis.cli import values  # NumPy loads while the worker does.
        from scellis.engine.results import to_document

        shown, write = None, None
        if view is not None:
            from scellis.cli.viewing import View

            shown = View(workspace.load(view), view_attrs, entity.record, view_output)
            shown.save_to(output, workspace.root, json)
        elif output:
            write = values.writer(output, workspace.root, entity.record)
        result = entity.execute(
            values.read_inputs(given, entity.record), values.read_attrs(attrs, entity.record)
        )
        picture = shown and shown.show(result)
    for text in result.notes:
        note(text)
    if write:
        write(result)
    document = to_document(result) if json else {}
    lines = values.describe(result.outputs)
    if picture:
        document["view"], lines = picture, iter([picture["data"]])
    report(json, document, [f"Wrote {output}"] if output else lines)


def pairs(arguments: list[str] | None, option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for argument in arguments or ():
        name, equals, value = argument.partition("=")
        if not equals or name in found:
            fault = f"{name!r} is given twice" if equals else f"{argument!r} is not NAME=VALUE"
            raise BadParameter(fault, param_hint=option)
        found[name] = value
    return found
