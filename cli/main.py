"""The `scellis` command: its table of commands, and the one place where refusals are printed."""

import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer.main import get_command_name
from typer.models import CommandInfo

from scellis.cli import (
    access,
    authoring,
    catalog,
    dependencies,
    devices,
    groups,
    inspecting,
    keys,
    mirroring,
    operating,
    proving,
    releasing,
    running,
    serving,
    storing,
    training,
)
from scellis.cli.output import print_problems
from scellis.cli.progress import Bars
from scellis.entities import progress
from scellis.entities.errors import Problem, ScellisError

REFUSED, WRONG_USAGE = 1, 2

_MODULES = (
    access,
    authoring,
    dependencies,
    inspecting,
    catalog,
    running,
    training,
    proving,
    devices,
    keys,
    releasing,
    serving,
    groups,
    operating,
    mirroring,
    storing,
)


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
    commands = [each for module in _MODULES for each in module.app.registered_commands]
    groups = [each for module in _MODULES for each in module.app.registered_groups]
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


def _name_of(command: CommandInfo) -> str:
    assert command.callback
    return command.name or get_command_name(command.callback.__name__)


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    as_json = "--json" in arguments
    app = application(next(iter(arguments), None))
    try:
        return app(arguments, prog_name="scellis", standalone_mode=False) or 0
    except ScellisError as error:
        print_problems(error.problems, as_json)
    except typer.Abort:
        print_problems([Problem("failed", "stopped at a prompt")], as_json)
    except typer.TyperException as error:
        if as_json or not hasattr(error, "show"):
            print_problems([Problem("input", error.format_message(), hint="see --help")], as_json)
        else:
            error.show()
        return WRONG_USAGE
    except OSError as error:
        file = error.filename and str(error.filename)
        print_problems([Problem("failed", error.strerror or str(error), file)], as_json)
    return REFUSED


def main() -> None:
    # A big lock makes millions of acyclic objects, which frequent collections would walk in vain.
    gc.set_threshold(200_000, 50, 50)
    if sys.stderr and sys.stderr.isatty():
        progress.display.set(Bars().show)
    sys.exit(invoke(sys.argv[1:]))
