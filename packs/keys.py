"""Ed25519 keys, and the files that hold them.

A public key is the text `ed25519:<64 lower-case hex digits>`. Each key has that one spelling, so
keys are compared as text. A key file is JSON that only its owner can read; the seed in it is
hex, or sealed under a passphrase.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from nacl import bindings
from nacl.exceptions import BadSignatureError

from scellis.entities.errors import ScellisError
from scellis.entities.files import replacing
from scellis.entities.names import fold_owner, name_fault
from scellis.packs.passphrases import Sealed, ask_passphrase, seal, unseal

_PREFIX = "ed25519:"
_PUBLIC = re.compile(_PREFIX + "[0-9a-f]{64}")
# Each starts with plain text, which is found many times as fast as a choice between the two.
_PRIVATE_MARKS = (
    rb'"scellis_private_key"\s*:',
    rb"-----BEGIN [A-Z0-9 ]{0,32}PRIVATE KEY( BLOCK)?-----",
)
_MARK_BYTES = 128  # more than any mark has, its run of white space aside


class _KeyFile(msgspec.Struct, rename={"format": "scellis_private_key"}):
    format: Literal[1]
    algorithm: Literal["ed25519"]
    seed: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")] | Sealed
    public: str


class Key:
    """A private key. Its `repr` shows no secret."""

    def __init__(self, seed: bytes, passphrase: str | None = None) -> None:
        self.passphrase = passphrase  # that its file has
        public, self._secret = bindings.crypto_sign_seed_keypair(seed)
        self.public = _PREFIX + public.hex()

    @classmethod
    def generate(cls, passphrase: str | None = None) -> Self:
        return cls(os.urandom(bindings.crypto_sign_SEEDBYTES), passphrase)

    def sign(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._secret)[: bindings.crypto_sign_BYTES]

    def save(self, path: Path) -> None:
        """Write a key file; FileExistsError if there is one."""
        seed = bindings.crypto_sign_ed25519_sk_to_seed(self._secret)
        secret = seal(seed, self.passphrase) if self.passphrase else seed.hex()
        with replacing(path, mode=0o600, overwrite=False) as stream:
            stream.write(msgspec.json.encode(_KeyFile(1, "ed25519", secret, self.public)) + b"\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a key file, asking for its passphrase; FileNotFoundError if there is none."""
        if isinstance(secret := _read(path).seed, str):
            return cls(bytes.fromhex(secret))
        passphrase = ask_passphrase(str(path))
        return cls(unseal(secret, passphrase, str(path)), passphrase)


class LocalKey(msgspec.Struct, frozen=True):
    owner: str
    key: str
    path: str
    passphrase: bool


def _read(path: Path) -> _KeyFile:
    if os.name == "posix" and path.stat().st_mode & 0o077:
        message = f"other users have access to the private key {path}"
        raise ScellisError.of("forbidden", message, f"run `chmod 600 {path}`")
    try:
        return msgspec.json.decode(path.read_bytes(), type=_KeyFile)
    except (ValueError, RecursionError):  # The parser's message could quote the secret.
        message = f"{path} is not a key file that this Scellis can read"
        hint = "restore it from a backup, or upgrade Scellis if a newer one wrote it"
        raise ScellisError.of("integrity", message, hint) from None


def public_bytes(public: str) -> bytes | None:
    """The 32 bytes of a public key; None if the text is not one."""
    return bytes.fromhex(public.removeprefix(_PREFIX)) if _PUBLIC.fullmatch(public) else None


def is_public_key(text: str) -> bool:
    """Whether a private key can belong to it. Nobody could sign for a point of small order."""
    key = public_bytes(text)
    return key is not None and bindings.crypto_core_ed25519_is_valid_point(key)


def verify(public: str, message: bytes, signature: bytes) -> bool:
    """Whether `public` signed `message`. A malformed key or signature signs nothing."""
    key = public_bytes(public)
    if key is None or len(signature) != bindings.crypto_sign_BYTES:
        return False
    try:
        bindings.crypto_sign_open(signature + message, key)
    except BadSignatureError:
        return False
    return True


def holds_private_key(chunks: Iterable[bytes]) -> bool:
    """Whether a file has a Scellis, PEM, OpenSSH or PGP private key in it."""
    tail = b""
    for chunk in chunks:
        window = tail + chunk
        if any(re.search(mark, window) for mark in _PRIVATE_MARKS):
            return True
        end = len(window.rstrip())
        tail = window[max(0, end - _MARK_BYTES) : end + _MARK_BYTES]
    return False


def key_path(home: Path, owner: str) -> Path:
    if fault := name_fault(owner):
        raise ScellisError.of("input", f"not an owner's name: {fault}")
    return home / "keys" / f"{fold_owner(owner)}.key"


def new_key(home: Path, owner: str, key: Key | None = None) -> Key:
    """Keep `key`, or else a fresh one, as the owner's."""
    path, key = key_path(home, owner), key or Key.generate()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        key.save(path)
    except FileExistsError:
        message = f"{owner} already has a key, {path}, and a key is never overwritten"
        hint = "publish with that key, or replace it with `scellis key rotate`"
        raise ScellisError.of("conflict", message, hint) from None
    return key


def load_key(home: Path, owner: str) -> Key:
    path = key_path(home, owner)
    try:
        return Key.load(path)
    except FileNotFoundError:
        hint = f"run `scellis key new {owner}`, or copy the owner's key file there"
        raise ScellisError.of("forbidden", f"there is no key for {owner} at {path}", hint) from None


def local_key(path: Path) -> LocalKey:
    """What a key file tells without its passphrase."""
    file = _read(path)
    return LocalKey(path.stem, file.public, str(path), isinstance(file.seed, Sealed))


def local_keys(home: Path) -> list[LocalKey]:
    return [local_key(path) for path in sorted((home / "keys").glob("*.key"))]
