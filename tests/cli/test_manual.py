"""The manual's examples, run as written.

A fenced block with `file=NAME` is saved under that name. A `console` block is run, and must print
the lines that it shows, where `…` stands for any text. A `python` block is run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.authoring import FIXTURES
from support.closures import write_files
from support.commands import SCELLIS

ROOT = FIXTURES.parent
FENCE = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search(r"```(console|python)", page.read_text())]
WITH_EXAMPLES.remove(ROOT / "docs" / "tutorial.md")  # test_tutorial.py holds it to more


def run(command, folder):
    path = {"PATH": f"{SCELLIS.parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_do_what_they_show(page, tmp_path, adapter):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    for language, name, text in FENCE.findall(page.read_text()):
        if name:
            write_files(tmp_path, {"scellis.toml": ""} | {name: text})
        elif language == "python":
            run([sys.executable, "-c", text], tmp_path)
        elif language == "console":
            lines = text.splitlines()
            script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
            printed = run(["bash", "-ec", script], tmp_path)
            for line in (line for line in lines if not line.startswith("$ ")):
                assert re.search(".*".join(map(re.escape, line.split("…"))), printed), printed


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = Path(page.parent, path) if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose)
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_demo_tells_the_whole_story(adapter):
    assert "user/acts/softsign@1: verified" in run([ROOT / "scripts/demo"], ROOT)
