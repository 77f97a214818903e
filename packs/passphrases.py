"""Passphrases, and secrets that are sealed under one: Argon2id, then XSalsa20-Poly1305."""

import os
import sys
import unicodedata
from getpass import getpass
from typing import Annotated, Literal

from msgspec import Meta, Struct
from nacl.exceptions import CryptoError
from nacl.pwhash import argon2id
from nacl.secret import SecretBox

from scellis.entities.errors import ScellisError
from scellis.entities.terminal import printable

VARIABLE = "SCELLIS_PASSPHRASE"


class Sealed(Struct, frozen=True):
    kdf: Literal["argon2id"]
    passes: Annotated[int, Meta(ge=argon2id.OPSLIMIT_MIN, le=16)]
    memory: Annotated[int, Meta(ge=argon2id.MEMLIMIT_MIN, le=argon2id.MEMLIMIT_SENSITIVE)]
    salt: Annotated[bytes, Meta(min_length=argon2id.SALTBYTES, max_length=argon2id.SALTBYTES)]
    box: bytes


def seal(secret: bytes, passphrase: str) -> Sealed:
    costs = argon2id.OPSLIMIT_MODERATE, argon2id.MEMLIMIT_MODERATE
    salt = os.urandom(argon2id.SALTBYTES)
    return Sealed("argon2id", *costs, salt, bytes(_box(passphrase, salt, *costs).encrypt(secret)))


def unseal(sealed: Sealed, passphrase: str, name: str) -> bytes:
    box = _box(passphrase, sealed.salt, sealed.passes, sealed.memory)
    try:
        return box.decrypt(sealed.box)
    except CryptoError:
        raise wrong_passphrase(name) from None


def wrong_passphrase(name: str) -> ScellisError:
    return ScellisError.of("forbidden", f"that passphrase doesn't open {name}", "try again")


def ask_passphrase(name: str) -> str:
    return os.environ.get(VARIABLE) or _prompt(f"Passphrase for {name}: ", name)


def choose_passphrase() -> str:
    if given := os.environ.get(VARIABLE):
        return given
    chosen = _prompt("New passphrase: ", "the new key")
    if not chosen or chosen != _prompt("Again: ", "the new key"):
        raise ScellisError.of("input", "the passphrases are empty or differ", "try again")
    return chosen


def _prompt(question: str, name: str) -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        hint = f"run this on a terminal, or set {VARIABLE}"
        raise ScellisError.of("forbidden", f"{name} needs a passphrase", hint)
    try:
        return getpass(printable(question))  # It writes to the terminal itself.
    except EOFError:
        return ""


def _box(passphrase: str, salt: bytes, passes: int, memory: int) -> SecretBox:
    # Keyboards differ in how they compose an accent.
    text = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return SecretBox(argon2id.kdf(SecretBox.KEY_SIZE, text, salt, passes, memory))
