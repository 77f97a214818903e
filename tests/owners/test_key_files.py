"""Passphrases, and keys from OpenSSH."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from scellis.packs.keys import key_path, load_key

from support.commands import SCELLIS
from support.registries import refused


def openssh_file(key, passphrase=None):
    encryption = pem.NoEncryption()
    if passphrase:
        encryption = pem.PrivateFormat.OpenSSH.encryption_builder().kdf_rounds(1).build(passphrase)
    file = Path("id")
    file.write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.OpenSSH, encryption))
    return file


def test_an_encrypted_import_stays_encrypted(cli, home, monkeypatch):
    key = ed25519.Ed25519PrivateKey.generate()
    command = ("key", "import", "ada", openssh_file(key, b"open sesame"))
    assert "needs a passphrase" in cli(*command, refused="forbidden")
    monkeypatch.setenv("SCELLIS_PASSPHRASE", "wrong")
    cli(*command, refused="forbidden")
    monkeypatch.setenv("SCELLIS_PASSPHRASE", "open sesame")
    public = cli(*command)["key"]
    key.public_key().verify(load_key(home, "ada").sign(b"text"), b"text")
    path = key_path(home, "ada")
    assert path.stat().st_mode & 0o777 == 0o600
    assert key.private_bytes_raw().hex() not in path.read_text()

    monkeypatch.setenv("SCELLIS_PASSPHRASE", "wrong")
    with refused("forbidden", "doesn't open"):
        load_key(home, "ada")
    [listed] = cli("key", "list")["keys"]
    assert (listed["key"], listed["passphrase"]) == (public, True)
    greedy = json.loads(path.read_text())
    greedy["seed"]["memory"] = 2**40
    path.write_text(json.dumps(greedy))
    with refused("integrity"):
        load_key(home, "ada")


def test_only_an_ed25519_key_is_imported_and_none_is_overwritten(cli):
    other = openssh_file(ec.generate_private_key(ec.SECP256R1()))
    cli("key", "import", "ada", other, refused="input")
    cli("key", "import", "ada", __file__, refused="input")
    file = openssh_file(key := ed25519.Ed25519PrivateKey.generate())
    public = cli("key", "import", "ada", file)["key"]
    assert public == f"ed25519:{key.public_key().public_bytes_raw().hex()}"
    cli("key", "import", "ada", file, refused="conflict")


def test_a_rotation_keeps_the_passphrase(team, home, cli, monkeypatch):
    key, path = load_key(home, team.owner), key_path(home, team.owner)
    key.passphrase = "open sesame"
    path.unlink()
    key.save(path)
    monkeypatch.setenv("SCELLIS_PASSPHRASE", key.passphrase)
    cli("key", "rotate", team.owner)
    [listed] = cli("key", "list")["keys"]
    assert listed["passphrase"] and listed["key"] != key.public


@pytest.mark.parametrize(("again", "status"), [(b"sesame\n", 0), (b"typo\n", 1)])
def test_a_terminal_is_asked_twice_and_shows_nothing(home, again, status):
    keyboard, terminal = os.openpty()
    command = [SCELLIS, "key", "new", "ada", "--passphrase"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, start_new_session=True, **streams) as process:
        os.close(terminal)
        shown = b""
        for prompt, typed in ((b"New passphrase: ", b"sesame\n"), (b"Again: ", again)):
            while prompt not in shown:
                shown += os.read(keyboard, 1000)
            os.write(keyboard, typed)
        assert process.wait(60) == status
    os.close(keyboard)
    assert b"sesame" not in shown and key_path(home, "ada").exists() == (status == 0)
