"""The `scellis` command: its table of commands, and the one place where refusals are printed."""

import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from scellis.cli import dependencies, operating, releasing, running
from scellis.cli.output import print_problems
from scellis.entities.errors import Problem, ScellisError

REFUSED, WRONG_USAGE = 1, 2

app = typer.Typer(
    help="Lock, prove, publish and run GPU kernels and the blocks that compose them.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (dependencies, running, releasing, operating):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"scellis {version('scellis')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    as_json = "--json" in arguments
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
    sys.exit(invoke(sys.argv[1:]))
