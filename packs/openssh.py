"""Reading an OpenSSH private key."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.packs.keys import Key
from scellis.packs.passphrases import ask_passphrase, wrong_passphrase


def read_openssh(path: Path) -> Key:
    """The key keeps its passphrase, if it has one."""
    with path.open("rb") as stream:
        data = stream.read(MIB)
    passphrase = None
    try:
        try:
            found = load_ssh_private_key(data, None)
        except TypeError:  # It is encrypted.
            passphrase = ask_passphrase(str(path))
            found = load_ssh_private_key(data, os.fsencode(passphrase))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if passphrase is not None:
            raise wrong_passphrase(str(path)) from None
        raise _unusable(path) from None
    if not isinstance(found, Ed25519PrivateKey):
        raise _unusable(path)
    return Key(found.private_bytes_raw(), passphrase)


def _unusable(path: Path) -> ScellisError:
    hint = "name a file like ~/.ssh/id_ed25519, not its .pub; or run `scellis key new`"
    return ScellisError.of("input", f"{path} is not an OpenSSH Ed25519 private key", hint)
