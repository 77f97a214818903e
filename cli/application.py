"""The table of commands."""

from importlib import import_module
from typing import Annotated

import typer
from typer.main import get_command_name
from typer.models import CommandInfo

_MODULES = (
    "access",
    "authoring",
    "dependencies",
    "inspecting",
    "catalog",
    "running",
    "benching",
    "training",
    "proving",
    "devices",
    "doctor",
    "keys",
    "releasing",
    "serving",
    "groups",
    "operating",
    "mirroring",
    "storing",
    "relay",
    "studio",
)
_MOST_USED = ("dependencies", "running")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"scellis {version('scellis')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def application(wanted: str | None = None) -> typer.Typer:
    """Every command, or just `wanted` if that is one: typer builds all it has on each start."""
    tables = _tables(wanted)
    commands = [each for table in tables for each in table.registered_commands]
    groups = [each for table in tables for each in table.registered_groups]
    chosen = (
        [each for each in commands if _name_of(each) == wanted],
        [each for each in groups if each.name == wanted],
    )
    app = typer.Typer(
        help="Lock, prove, publish and run GPU kernels and the blocks that compose them.",
        callback=_options,
        no_args_is_help=True,
        add_completion=not any(chosen),
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.registered_commands, app.registered_groups = chosen if any(chosen) else (commands, groups)
    return app


def _tables(wanted: str | None) -> list[typer.Typer]:
    """One of the most used commands is found without importing the others."""
    for table in map(_table, _MOST_USED):
        if any(_name_of(each) == wanted for each in table.registered_commands):
            return [table]
    return list(map(_table, _MODULES))


def _table(module: str) -> typer.Typer:
    table: typer.Typer = import_module(f"scellis.cli.{module}").app
    return table


def _name_of(command: CommandInfo) -> str:
    assert command.callback
    return command.name or get_command_name(command.callback.__name__)
