"""Edits of several files, cut short. scripts/stress-interrupts does that to each command."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from scellis.entities import files
from scellis.entities.files import replacing
from scellis.entities.undoing import all_or_none, undo_abandoned

from support.registries import contents

_KILLED = """
import os, sys
from pathlib import Path
from scellis.entities.undoing import all_or_none
root, home = map(Path, sys.argv[1:3])
files = {root / "a": b"new", root / "sub/b": b"new", root / "c": b"new"}
with all_or_none(root, home, files):
    for path in list(files)[: int(sys.argv[3])]:
        path.write_bytes(files[path])
    os.kill(os.getpid(), 9)
"""
OLD = {"a": b"old", "c": b"old"}


@pytest.fixture
def root(tmp_path):
    for name, data in OLD.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def state(root):
    return {path.relative_to(root).as_posix(): data for path, data in contents(root).items()}


def kill_after(written, root, home):
    done = subprocess.run([sys.executable, "-P", "-c", _KILLED, root, home, str(written)])
    assert done.returncode == -signal.SIGKILL


def test_a_half_done_edit_is_put_back_and_a_finished_one_stays(root, home):
    kill_after(2, root, home)
    undo_abandoned(root, home)
    assert state(root) == OLD and not (root / "sub").exists()
    kill_after(3, root, home)
    undo_abandoned(root, home)
    assert state(root) == dict.fromkeys(["a", "sub/b", "c"], b"new")
    assert not any(contents(home).values())


def test_files_that_were_worked_on_since_are_left_alone(root, home):
    kill_after(2, root, home)
    (root / "sub/b").write_text("mine")
    undo_abandoned(root, home)
    assert state(root) == {"a": b"new", "sub/b": b"mine", "c": b"old"}


def test_another_command_waits_for_an_edit_that_is_under_way(root, home):
    with ThreadPoolExecutor() as pool:
        with all_or_none(root, home, {root / name: b"new" for name in OLD}):
            (root / "a").write_bytes(b"new")
            other = pool.submit(undo_abandoned, root, home)
            with pytest.raises(TimeoutError):
                other.result(0.1)
            (root / "c").write_bytes(b"new")
        other.result()
    assert state(root) == dict.fromkeys(OLD, b"new")


@pytest.mark.parametrize("nameless", [True, False])
def test_racing_writers_leave_one_whole_file_and_no_draft(tmp_path, monkeypatch, nameless):
    def write(number):
        with replacing(tmp_path / "file") as stream:
            stream.write(bytes([number]) * 1000)

    if not nameless:
        monkeypatch.setattr(files, "_open_nameless", lambda *_: None)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(64)))
    with pytest.raises(FileExistsError), replacing(tmp_path / "file", overwrite=False):
        pass
    ((name, data),) = state(tmp_path).items()
    assert (name, data) == ("file", data[:1] * 1000)


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has nameless files")
def test_a_file_has_no_name_while_it_is_written(tmp_path):
    (tmp_path / ".file.scellis.tmp").write_text("of a killed writer")
    with replacing(tmp_path / "file") as stream:
        stream.write(b"new")
        assert list(state(tmp_path)) == [".file.scellis.tmp"]
    assert state(tmp_path) == {"file": b"new"}
