"""`Workspace.run` keeps what it loaded, and still sees each edit."""

import mmap
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

import scellis
from scellis.running import reloading

from support.authoring import block, edit, refusal
from support.mapping import mapped

OWN, LENT = "user/me/own", "user/kim/lent"


def write(folder, owner, name, settings=""):
    (folder / "entities").mkdir(parents=True)
    pack = f'[pack]\nname = "{owner}/kit"\nversion = 1\nlicense = "MIT"\n'
    (folder / "scellis.toml").write_text(pack + settings)
    for file, text in block(name, body="return 1;\n").items():
        (folder / "entities" / file).write_text(text)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    base = tmp_path_factory.mktemp("reloading")
    (base / "me").mkdir()
    (base / "me" / "scellis.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(base / "home"))
        opened = scellis.Workspace(base / "me", locked=True, offline=True, device="reference")
    with opened:
        yield opened


@pytest.fixture
def root(workspace):
    """Fresh files, whose entities are loaded and kept."""
    root = workspace.root
    for folder in (root / "entities", root.parent / "kim"):
        shutil.rmtree(folder, ignore_errors=True)
    write(root.parent / "kim", "kim", LENT)
    write(
        root, "me", OWN, f'[sources]\n"kim/kit" = {{ path = "../kim" }}\n[requires]\n"{LENT}" = 1\n'
    )
    scellis.Workspace(root, offline=True).lock()
    for _ in range(300):  # A file that has just changed isn't trusted to show its next change.
        if all(workspace.load(each) is workspace.load(each) for each in (OWN, LENT)):
            return root
        time.sleep(0.01)
    pytest.fail("an unchanged workspace is loaded again and again")


@pytest.mark.parametrize(("ref", "folder"), [(OWN, "me"), (LENT, "kim")])
def test_an_edit_that_keeps_the_size_and_the_time_is_seen(workspace, root, ref, folder):
    assert workspace.run(ref, x=0) == 1
    (body,) = (root.parent / folder / "entities").glob("*.js")
    before = body.stat()
    edit(body, "1", "2")
    os.utime(body, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert refusal(workspace.run, ref, x=0)[0].code == "stale-lock"
    scellis.Workspace(root, offline=True).lock()
    assert workspace.run(ref, x=0) == 2


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("stale-lock", lambda root: (root / "scellis.lock").unlink()),
        ("record", lambda root: (root / "entities" / "new.yaml").write_text("[")),
        ("record", lambda root: edit(root / "scellis.toml", "[sources]", "[sources")),
    ],
)
def test_the_lock_the_settings_and_new_files_are_seen(workspace, root, code, change):
    change(root)
    assert refusal(workspace.run, OWN, x=0)[0].code == code


def test_nothing_is_kept_while_a_file_has_just_changed(workspace, root, monkeypatch):
    monkeypatch.setattr(reloading, "_FINE_TICK", 60 * 10**9)
    (root / "scellis.lock").touch()
    assert workspace.load(OWN) is not workspace.load(OWN)


def test_an_edit_through_a_memory_map_is_seen(workspace, root):
    (data := root / "entities" / "table.bin").write_bytes(bytes(8))
    with mapped(data) as memory:
        memory[0] = 1  # From here on the page is dirty, and a write to it sets no time.
        time.sleep(0.1)
        loaded = workspace.load(OWN)
        memory[0] = 2
        assert workspace.load(OWN) is not loaded


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="it needs a tmpfs")
def test_so_is_one_on_a_tmpfs():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        write(Path(folder), "me", OWN)
        (data := Path(folder, "entities/table.bin")).write_bytes(bytes(8))
        workspace = scellis.Workspace(folder, offline=True, device="reference")
        with workspace, data.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as memory:
            memory[0] = 1
            time.sleep(0.1)
            loaded = workspace.load(OWN)
            memory[0] = 2
            assert workspace.load(OWN) is not loaded
