"""The command that serves a registry."""

from typing import Annotated

from typer import Option, Typer

from scellis.cli.options import Json
from scellis.cli.output import report
from scellis.cli.storing import DataOption, KeyFile
from scellis.entities.home import scellis_home
from scellis.registry.settings import Settings

app = Typer()
_DEFAULT = Settings(data="")


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = _DEFAULT.port,
    data: DataOption = None,
    key_file: KeyFile = None,
    timeout: Annotated[
        float, Option(help="The seconds that a run may take.")
    ] = _DEFAULT.run_seconds,
    json: Json = False,
) -> None:
    """Serve a registry, on 127.0.0.1 unless told otherwise."""
    from scellis.registry import server

    def ready(url: str, key: str) -> None:
        report(json, {"url": url, "key": key}, [f"Serving {url} with the key {key}"])

    settings = Settings(
        data=data or str(scellis_home() / "registry"),
        key_file=str(key_file) if key_file else None,
        port=port,
        run_seconds=timeout,
    )
    server.serve(settings, ready)
