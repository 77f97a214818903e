"""Commands that use a device."""

from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option, Typer

import scellis
from scellis.cli.options import Device, Json, Locked, Offline, Ref, Timeout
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
        Path | None, Option("-o", "--output", help="Write a .npy, .safetensors or .json file.")
    ] = None,
    allow: Annotated[
        list[str] | None, Option(metavar="EFFECT", help="Consent, such as net=HOST or clock.")
    ] = None,
    mode: Annotated[Literal["debug", "prod", "fast"], Option(help="How deterministic.")] = "prod",
    remote: Annotated[bool, Option("--remote", help="Let its registry run it.")] = False,
    device: Device = "auto",
    timeout: Timeout = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Run an entity at its pins."""
    from scellis.cli import values
    from scellis.engine.results import to_document

    given, attrs = _pairs(inputs, "-i"), _pairs(attr, "--attr")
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
        write = output and values.writer(output, entity.record)
        result = entity.execute(
            values.read_inputs(given, entity.record), values.read_attrs(attrs, entity.record)
        )
    for text in result.notes:
        note(text)
    if write:
        write(result)
    lines = [f"Wrote {output}"] if output else values.describe(result.outputs)
    report(json, json and to_document(result), lines)


def _pairs(arguments: list[str] | None, option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for argument in arguments or ():
        name, equals, value = argument.partition("=")
        if not equals or name in pairs:
            fault = f"{name!r} is given twice" if equals else f"{argument!r} is not NAME=VALUE"
            raise BadParameter(fault, param_hint=option)
        pairs[name] = value
    return pairs
