"""Small records and workspaces for tests to start from."""

import json
import shutil
from pathlib import Path

import pytest

from scellis.entities.errors import ScellisError

FIXTURES = Path(__file__).parents[2] / "fixtures"
TENSOR = {"dtype": ["f32"], "shape": ["..."]}


def block_record(name, version=1, effects=(), **fields):
    return {
        "name": name,
        "version": version,
        "summary": "A block",
        "taxonomy": "webir.block.function",
        "inputs": [{"name": "x", **TENSOR}],
        "outputs": [{"name": "out", **TENSOR}],
        "effects": list(effects),
        **fields,
    }


def block(name, calls=(), body=None, **fields):
    """The files of a function block that passes its input through `calls`, one on each line."""
    stem = name.rpartition("/")[2]
    lines = "".join(f'x = ctx.call("{ref}", x);\n' for ref in calls)
    return {
        f"{stem}.yaml": json.dumps(block_record(name, **fields), indent=1),
        f"{stem}.js": body or lines + "return x;\n",
    }


def copy_of(source, parent):
    """A writable copy of a workspace."""
    target = parent / source.name
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder in (target, *(path for path in target.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    return target


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def refusal(action, *arguments, **options):
    """The problems with which an action is refused."""
    with pytest.raises(ScellisError) as caught:
        action(*arguments, **options)
    return caught.value.problems
