"""The command that mirrors a registry."""

from typing import Annotated

from typer import Argument, Option, Typer

from scellis.cli.groups import registry
from scellis.cli.options import Json
from scellis.cli.output import counted, report
from scellis.cli.storing import DataOption
from scellis.entities.home import scellis_home

app = Typer()


@registry.command()
def mirror(
    url: Annotated[str, Argument(help="The registry to copy.")],
    data: DataOption = None,
    key: Annotated[str | None, Option(help="Its public key; else pinned at first use.")] = None,
    json: Json = False,
) -> None:
    """Make or update a verified, read-only copy of a registry."""
    from scellis.registry.admin import mirroring
    from scellis.registry.ledger.data import Data

    done = mirroring.mirror(url, place := Data(data), scellis_home(), key)
    added = f"{counted(done.events, 'event')} and {counted(done.files, 'file')}"
    report(json, done, [f"{place.location} mirrors {done.url}, with the key {done.key}: +{added}"])
