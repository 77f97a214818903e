"""The manual's reference pages name all that the code has."""

import inspect
import re
import tomllib
from typing import get_args

import pytest
import typer

import scellis
from scellis.cli.application import application
from scellis.entities.errors import Code
from scellis.registry.server.app import ENDPOINTS
from scellis.registry.server.openapi import template
from scellis.resolver.lockfile import Entry

from support.authoring import FIXTURES

ROOT = FIXTURES.parent
SHARED = {"--offline": "O", "--locked": "L", "--device": "D", "--timeout": "T"}


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def rows(name):
    lines = (line for line in page(name).splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def spans(name):
    """The code in the first column of a page's tables."""
    return [span for row in rows(name) for span in re.findall(r"`(.+?)`", row[0])]


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, [each.opts for each in command.params if each.opts[0][0] == "-"]


def undocumented(options, text):
    words = set(re.findall(r"(?<![\w-])-[\w-]+", text))
    return [each for each in options if words.isdisjoint(each)]


COMMANDS = dict(commands(typer.main.get_command(application())))


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"serve"}))
def test_a_command_s_row_has_its_options(name):
    (usage,) = [each for each in spans("commands") if f"{each} ".startswith(f"{name} ")]
    (row,) = [each for each in rows("commands") if f"`{usage}`" in each[0]]
    options = COMMANDS[name]
    assert ["--json"] in options
    letters = "".join(letter for option, letter in SHARED.items() if [option] in options)
    assert letters == "".join(row[2:])
    assert undocumented(options, " ".join([usage, "--json", "--data", *SHARED])) == []


def test_serve_s_options_are_described():
    assert ["--json"] in COMMANDS["serve"]
    assert undocumented(COMMANDS["serve"], "--json " + page("registry") + page("limits")) == []


def test_every_code_of_a_refusal():
    assert set(get_args(Code)) <= set(spans("commands"))


def test_every_endpoint():
    listed = [each for each in spans("http") if re.match("(GET|POST) /", each)]
    assert sorted(listed) == sorted(f"{each.method} {template(each)}" for each in ENDPOINTS)


def test_every_field_of_the_lock():
    assert set(Entry.__struct_fields__) <= set(spans("lockfile"))


def test_every_public_name():
    assert set(scellis.__all__) <= {span.partition("(")[0] for span in spans("python")}


def test_every_public_member_with_its_parameters():
    with scellis.Workspace(device="reference", offline=True) as workspace:
        loaded = type(workspace.load("neg"))
    pages = {
        "python": (scellis.Workspace, loaded),
        "embedding": (scellis.Stream, scellis.Event, scellis.DeviceTensor),
    }
    for name, classes in pages.items():
        members = (each for kind in classes for each in vars(kind).items() if each[0][0] != "_")
        for member, value in members:
            shown = re.findall(rf"`\.?{member}(?:\((.*?)\))?`", page(name))
            wanted = set(inspect.signature(value).parameters) if callable(value) else set()
            assert any(wanted - {"self"} <= set(re.findall(r"\w+", it)) for it in shown), member


def test_every_environment_variable():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    files = (f for each in folders["package-dir"].values() for f in (ROOT / each).rglob("*.py"))
    read = {name for f in files for name in re.findall(r"SCELLIS_\w*[A-Z]\b", f.read_text())}
    assert read == set(re.findall(r"`(SCELLIS_\w+)`", page("environment")))
