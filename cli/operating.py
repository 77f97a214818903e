"""Commands that operate a registry, or what this machine and a workspace keep of one."""

import sys
from contextlib import closing
from typing import Annotated

from typer import Option, Typer

import scellis
from scellis.cli.dependencies import report_lock
from scellis.cli.groups import registry
from scellis.cli.options import DryRun, Json, Locked, Offline
from scellis.cli.output import counted, entities, report
from scellis.entities.home import scellis_home
from scellis.registry.protocol.routes import normal_url

app = Typer()
store = Typer(help="Look after the content store.", no_args_is_help=True)
app.add_typer(store, name="store")


@registry.command()
def forget(url: str, json: Json = False) -> None:
    """Forget the key and the log that were pinned for a registry's URL."""
    from scellis.registry.client.registries import Registries

    with closing(Registries({}, scellis_home())) as registries:
        known = registries.forget(url)
    line = f"Forgot {url}" if known else f"Nothing was pinned for {url}"
    report(json, {"url": url, "forgotten": known}, [line])


@registry.command()
def login(url: str, json: Json = False) -> None:
    """Store a token, read from stdin, that is sent to this URL alone."""
    from getpass import getpass

    from scellis.registry.client.tokens import TOKEN_LENGTH, Tokens

    url = normal_url(url)
    if sys.stdin.isatty():
        token = getpass(f"Token for {url}: ")
    else:
        token = sys.stdin.buffer.read(2 * TOKEN_LENGTH).decode("latin-1")
    Tokens(scellis_home()).save(url, token)
    report(json, {"url": url}, [f"Stored the token for {url}"])


@registry.command()
def logout(url: str, json: Json = False) -> None:
    """Drop the token that is stored for a URL."""
    from scellis.registry.client.tokens import Tokens

    known = Tokens(scellis_home()).drop(url := normal_url(url))
    line = f"Dropped the token for {url}" if known else f"No token was stored for {url}"
    report(json, {"url": url, "dropped": known}, [line])


@store.command()
def prune(
    everything: Annotated[bool, Option("--all", help="Also what locks name.")] = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Drop from the store what no lock on this machine names. Keys and tokens stay."""
    from scellis.packs import pruning

    result = pruning.prune(scellis_home(), everything=everything, dry_run=dry_run)
    dropped = f"{_entities(result.entities)} and {counted(result.files, 'file')}"
    lines = [f"{'Would free' if dry_run else 'Freed'} {counted(result.size, 'byte')}: {dropped}"]
    report(json, result, [*lines, *(f"  kept for {lock}" for lock in result.locks)])


@app.command()
def vendor(locked: Locked = False, offline: Offline = False, json: Json = False) -> None:
    """Lock, then copy all that the lock names, with its signatures and proofs, into vendor/."""
    result = scellis.Workspace(locked=locked, offline=offline).vendor()
    held = f"{_entities(result.vendored)} and {counted(result.files, 'file')}"
    summary = f"vendor/ holds {held} ({result.written:,} written, {result.removed:,} removed)"
    report_lock(json, result, [summary])


def _entities(number: int) -> str:
    return entities(range(number))
