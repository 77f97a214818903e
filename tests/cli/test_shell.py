"""What the command does for a person at a shell: completion, progress bars and a quick start."""

import io
import os
import shutil
import subprocess
import sys
import time

import pytest
from typer.main import get_command

from scellis.cli import progress
from scellis.cli.application import application
from scellis.cli.main import invoke

from support.authoring import FIXTURES, copy_of
from support.commands import SCELLIS, contents

COMPLETE = """
eval "$(_SCELLIS_COMPLETE=source_bash scellis)"
for line in "$@"; do
    IFS=, read -ra COMP_WORDS <<< "scellis,$line,"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _scellis_completion scellis
    echo "${COMPREPLY[*]}"
done
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is absent")
def test_bash_completes_commands_taxonomies_and_references(tmp_path, home):
    root = copy_of(FIXTURES / "activations", tmp_path)
    (root / "entities/broken.yaml").write_text("name: user/acts/draft\ninputs: [")
    (root / "scellis.lock").write_text('[[entity]]\nid = "user/vecs/unit"\n')
    offers = {
        "ini": "init",
        "lock,--off": "--offline",
        "new,cont": "contraction",
        "new,webir.b": "webir.block.function webir.block.composite",
        "why,user/": "user/acts/draft user/acts/softsign user/acts/softsign_f32 user/vecs/unit",
        "why,softmax_b": "softmax_backward",
    }
    path = f"{SCELLIS.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", COMPLETE, "bash", *offers],
        cwd=root,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert (done.stdout.splitlines(), done.stderr) == (list(offers.values()), "")
    assert not contents(home)


def test_each_command_can_be_built_alone():
    names = list(get_command(application()).commands)
    assert {"init", "lock", "key", "tree"} <= set(names)
    for name in names:
        assert list(get_command(application(name)).commands) == [name]


def test_a_misspelt_command_still_gets_a_suggestion(capsys):
    assert invoke(["lokc"]) == 2
    assert "'lock'" in capsys.readouterr().err


def test_lasting_work_gets_a_bar_whose_label_stays_text(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    bars, deadline = progress.Bars(), time.monotonic() + 30
    with bars.show("[red]outer\a", 4) as advance, bars.show("inner", None):
        advance(1)
        while not all(each in screen.getvalue() for each in ("25%", "inner")):
            assert time.monotonic() < deadline
            time.sleep(0.02)
    assert "[red]outer\\x07" in screen.getvalue()
    assert screen.getvalue().rfind("\x1b[?25h") > screen.getvalue().rfind("\x1b[?25l")  # the cursor


def test_brief_work_shows_nothing_and_imports_nothing():
    program = """
import sys
from scellis.cli import main, progress
progress.PATIENCE_SECONDS = 60
with progress.Bars().show("Checking", 1) as advance:
    advance(1)
sys.exit("rich" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_it_is_imported_beside_a_folder_of_its_name(tmp_path):
    (tmp_path / "scellis").mkdir()  # as in a clone's parent
    subprocess.run(
        [sys.executable, "-c", "from scellis import Workspace"], cwd=tmp_path, check=True
    )
