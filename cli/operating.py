"""Commands that operate a registry, or this machine's memory of one."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from scellis.cli.options import Json
from scellis.cli.output import report
from scellis.entities.home import scellis_home
from scellis.registry.routes import DEFAULT_PORT

app = Typer()
registry = Typer(help="Operate a registry.", no_args_is_help=True)
app.add_typer(registry, name="registry")


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    data: Annotated[Path | None, Option(help="By default, under SCELLIS_HOME.")] = None,
    timeout: Annotated[float, Option(min=0.001, help="The seconds that a run may take.")] = 30,
    json: Json = False,
) -> None:
    """Serve a registry on 127.0.0.1."""
    from scellis.registry import server

    def ready(url: str, key: str) -> None:
        report(json, {"url": url, "key": key}, [f"Serving {url} with the key {key}"])

    server.serve(data or scellis_home() / "registry", port, run_seconds=timeout, ready=ready)


@registry.command()
def forget(url: str, json: Json = False) -> None:
    """Forget the key and the log that were pinned for a registry's URL."""
    from scellis.registry.client import Registries

    with closing(Registries({}, scellis_home())) as registries:
        known = registries.forget(url)
    line = f"Forgot {url}" if known else f"Nothing was pinned for {url}"
    report(json, {"url": url, "forgotten": known}, [line])
