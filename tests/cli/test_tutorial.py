"""The tutorial, word for word but for its port, which may be taken here.

Each command must print all that is shown and no more. `…` stands for any text in a line, and alone
for any lines. A block with `file=` is saved, or applied if it is a diff.
"""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from support.authoring import FIXTURES, edit
from support.commands import SCELLIS

TUTORIAL = FIXTURES.parent / "docs" / "tutorial.md"
STEP = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```|with Ctrl-C", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TOGETHER = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}


def shows(shown, printed):
    lines = (
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed)


class Terminal:
    """A shell's folder and variables, carried from each command to the next."""

    def __init__(self, folder, state):
        self.folder, self.state = folder, state
        self.env = os.environ | {"PATH": f"{SCELLIS.parent}{os.pathsep}{os.environ['PATH']}"}

    def enter(self, command, shown):
        script = f'{command}\nstatus=$?; env -0 >"$0"; exit $status'
        done = subprocess.run(
            ["bash", "-c", script, self.state], cwd=self.folder, env=self.env, **TOGETHER
        )
        assert shows(shown, done.stdout), f"$ {command}\n{done.stdout}"
        assert done.returncode == ("error[" in shown)
        self.env = dict(each.split("=", 1) for each in self.state.read_text().split("\0") if each)
        self.folder = Path(self.env["PWD"])

    def leave_running(self, command, shown, stack):
        server = subprocess.Popen(command.split(), cwd=self.folder, env=self.env, **TOGETHER)
        stack.enter_context(server)
        stack.callback(server.kill)
        assert shows(shown, line := server.stdout.readline()), line
        return server


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_tutorial_is_true_word_for_word(tmp_path, home, adapter):
    (start := tmp_path / "empty").mkdir()
    first, second = (Terminal(start, tmp_path / "state") for _ in range(2))
    server, text = None, TUTORIAL.read_text("utf-8").replace("8760", str(free_port()))
    with ExitStack() as stack:
        for language, name, block in STEP.findall(text):
            if not language:
                server.send_signal(signal.SIGINT)
                assert server.wait(60) == 0
            elif language == "diff":
                edit(first.folder / name, *(line[1:] for line in block.splitlines()))
            elif name:
                (first.folder / name).write_text(block)
            elif block.startswith("$ scellis serve"):
                server = second.leave_running(*COMMAND.fullmatch(block).groups(), stack)
            else:
                assert language == "console"
                for command, shown in COMMAND.findall(block):
                    first.enter(command, shown)
        assert server.returncode == 0 and (first.folder / "scellis.lock").exists()
    assert not any(home.iterdir())  # It leaves nothing outside its folder.
