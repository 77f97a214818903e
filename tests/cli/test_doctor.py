"""`scellis doctor`, with things really missing. scripts/check-install removes packages too."""

import json
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import scellis
from scellis.cli.main import invoke
from scellis.packs.keys import Key, key_path, new_key
from scellis.packs.store import FOLDER
from scellis.registry.client.known import KnownRegistries

from support.authoring import FIXTURES, block, copy_of, edit
from support.closures import write_files
from support.commands import SCELLIS, User
from support.drivers import NO_DRIVERS
from support.registries import running_registry

# Runs a command on which landlock_create_ruleset (444) fails, as on a kernel without Landlock.
WITHOUT_LANDLOCK = """
import ctypes, errno, os, struct, sys
steps = (0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | errno.ENOSYS), (6, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory, adapter):
    folder = tmp_path_factory.mktemp("published")
    with running_registry(folder / "data") as url:
        files = {f"entities/{name}": text for name, text in block("user/ada/same").items()}
        config = '[pack]\nname = "ada/p"\nversion = 1\nsummary = "P"\nlicense = "MIT"\n'
        write_files(folder / "ada", {"scellis.toml": config, **files})
        User(folder / "home", url).releases(folder / "ada")
        yield url


@pytest.fixture
def app(tmp_path, monkeypatch, registry):
    """The current folder: a synced workspace that requires a published block."""
    write_files(tmp_path / "app", {"scellis.toml": '[requires]\n"user/ada/same" = 1\n'})
    monkeypatch.chdir(tmp_path / "app")
    monkeypatch.setenv("SCELLIS_REGISTRY", registry)
    scellis.Workspace().sync()
    return tmp_path / "app"


@pytest.fixture
def doctor(capsys):
    """The exit status, and by name the state and the whole text of each check."""

    def doctor(*options):
        status = invoke(["doctor", "--json", *options])
        document = json.loads(capsys.readouterr().out)
        assert bool(document["errors"]) == bool(status)
        return status, {each["name"]: f"{each['state']} {each}" for each in document["checks"]}

    return doctor


def says(text, state, words=""):
    return text.startswith(state) and words in text


def test_a_sound_setup_passes_and_no_key_is_pinned(app, doctor, registry, home):
    KnownRegistries(home).forget(registry)
    new_key(home, "kim")
    status, found = doctor()
    assert status == 0
    assert all(says(found[name], "ok") for name in ("python", "worker", "home", "workspace"))
    assert says(found["device"], "ok", "a kernel was proven and ran")
    assert says(found["store"], "ok", "1 entities, 1 files") and says(found["keys"], "ok", "kim")
    assert says(found["registry"], "ok", registry.key)
    assert KnownRegistries(home).key(registry) is None


def test_what_the_main_job_mends_or_does_without_only_warns(app, doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "fresh"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SCELLIS_REGISTRY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        status, found = doctor()
    assert status == 0 and says(found["workspace"], "warning", "scellis sync")
    assert says(found["registry"], "warning", "scellis serve")
    (app / "scellis.lock").unlink()
    status, found = doctor("--offline")
    assert status == 0 and says(found["workspace"], "warning", "scellis lock")
    assert says(found["registry"], "skipped")


def test_every_fault_is_named_at_once(app, doctor, home, monkeypatch, registry):
    for name, value in NO_DRIVERS.items():
        monkeypatch.setenv(name, value)
    new_key(home, "kim")
    key_path(home, "kim").chmod(0o644)
    with closing(sqlite3.connect(home / FOLDER / "store.sqlite")) as store, store:
        store.execute("UPDATE blobs SET data = 'changed'")
    with (app / "scellis.toml").open("a") as config:
        config.write(f'[registries]\nbo = {{url = "{registry}", key = "{Key.generate().public}"}}')
    status, found = doctor()
    assert status == 1 and says(found["worker"], "ok")
    assert says(found["device"], "blocked", "mesa-vulkan-drivers")
    assert says(found["keys"], "blocked", "chmod 600")
    assert says(found["store"], "blocked", "scellis sync")
    assert says(found["workspace"], "blocked", "integrity")
    assert says(found["registry of bo"], "blocked", "not the pinned")


def test_a_home_that_cannot_be_written_and_a_wrong_record_are_printed(tmp_path):
    folder = copy_of(FIXTURES / "activations", tmp_path)
    edit(folder / "entities/softsign.yaml", "version: 1", "version: one")
    user = User(folder / "scellis.toml" / "home", "")
    done = user.call(folder, "doctor", "--offline", **NO_DRIVERS)
    assert done.returncode == 1 and not done.stderr
    assert f"blocked  home: can't write to {user.home}" in done.stdout
    assert "blocked  workspace: entities/softsign.yaml:2" in done.stdout
    assert "hint: mend its permissions, or set SCELLIS_HOME" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="seccomp is Linux's")
def test_without_landlock_kernels_still_run(tmp_path, adapter):
    command = [sys.executable, "-c", WITHOUT_LANDLOCK, SCELLIS, "doctor", "--offline"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "warning  landlock: unavailable (Function not implemented)" in done.stdout
    assert "ok       device: a kernel was proven and ran" in done.stdout
