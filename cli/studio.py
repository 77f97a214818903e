"""Commands for authoring in a browser, in an editor, or with an assistant."""

from importlib.util import find_spec
from typing import Annotated

import msgspec
from typer import Argument, Option, Typer

import scellis
from scellis.cli import completion
from scellis.cli.options import Device, Json, Offline, Timeout
from scellis.cli.output import report
from scellis.entities.errors import ScellisError

STUDIO_PORT = 8751

app = Typer()


@app.command()
def schema(
    taxonomy: Annotated[
        str | None,
        Argument(help="By default, any file of records.", autocompletion=completion.taxonomies),
    ] = None,
    json: Json = False,
) -> None:
    """Print the JSON Schema of records, for editors."""
    from scellis.entities.json_schema import json_schema

    document = json_schema(taxonomy)
    report(json, document, [msgspec.json.format(msgspec.json.encode(document)).decode()])


@app.command()
def studio(
    port: Annotated[
        int, Option(min=0, max=65535, help="A browser's key belongs to one port.")
    ] = STUDIO_PORT,
    device: Device = "auto",
    timeout: Timeout = None,
    json: Json = False,
) -> None:
    """Write, prove and publish this workspace's entities in a browser."""
    from scellis.studio.serving import serve

    def ready(url: str) -> None:
        report(json, {"url": url}, [f"The Studio is at {url}", "Ctrl-C stops it"])

    with _workspace(device, timeout, offline=False) as workspace:
        serve(workspace, port, ready)


@app.command()
def mcp(
    device: Device = "auto",
    timeout: Timeout = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Serve this workspace to an assistant, over MCP on stdin and stdout."""
    if find_spec("mcp") is None:
        hint = "in a clone of Scellis, run `pip install '.[mcp]'`"
        raise ScellisError.of("failed", "`scellis mcp` needs the MCP SDK", hint)
    from scellis.studio.assistants import serve

    with _workspace(device, timeout, offline) as workspace:
        serve(workspace)


def _workspace(device: str, timeout: float | None, offline: bool) -> "scellis.Workspace":
    workspace = scellis.Workspace(device=device, timeout=timeout, offline=offline)
    with workspace.session() as session:
        session.snapshot.root  # noqa: B018 (it refuses a folder that is no workspace)
    return workspace
