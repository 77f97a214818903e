"""The groups of commands that several modules add to."""

from typer import Typer

app = Typer()
registry = Typer(help="Operate a registry.", no_args_is_help=True)
app.add_typer(registry, name="registry")
