"""Checkpoints: the log's size and root hash as a C2SP signed note, timed by a cosignature.

The text is three lines: the origin, the size in decimal and the root in base64. A blank line and
signature lines follow, each `— <key name> base64(key id || signature)`. The registry signs twice
under its origin: plain Ed25519 (type 0x01), and `cosignature/v1` (type 0x04), which adds a time.
Signatures by other keys are ignored, so witnesses can add theirs.
See https://c2sp.org/signed-note, /tlog-checkpoint and /tlog-cosignature.
"""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple, NoReturn

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key, public_bytes, verify

_ED25519, _COSIGNATURE = b"\x01", b"\x04"
_MAX_SIGNATURES = 100
_LAST_TIME = 2**63 - 1
_NOTE = re.compile(
    r"(?P<text>(?P<origin>[^\0-\x1f]+)\n(?P<size>0|[1-9][0-9]{0,17})\n"
    r"(?P<root>[A-Za-z0-9+/]{43}=)\n(?:[^\0-\x1f]+\n)*)\n"
    rf"(?P<signatures>(?:— [^\s+\0-\x1f]+ [A-Za-z0-9+/]+={{0,2}}\n){{1,{_MAX_SIGNATURES}}})"
)


class Checkpoint(NamedTuple):
    size: int
    root: bytes
    time: int  # seconds since the epoch, at which the registry knew of no longer log


def origin_of(public: str) -> str:
    """A log is named after its key, so it keeps its name when it moves to another URL."""
    return "scellis/" + sha256(public.encode()).hexdigest()[:32]


def sign_checkpoint(checkpoint: Checkpoint, key: Key) -> bytes:
    origin = origin_of(key.public)
    text = f"{origin}\n{checkpoint.size}\n{b64encode(checkpoint.root).decode()}\n".encode()
    time = checkpoint.time.to_bytes(8, "big")
    signatures = [
        _key_id(key.public, _ED25519) + key.sign(text),
        _key_id(key.public, _COSIGNATURE) + time + key.sign(_cosigned(text, checkpoint.time)),
    ]
    lines = (f"— {origin} {b64encode(signature).decode()}\n" for signature in signatures)
    return text + b"\n" + "".join(lines).encode()


def open_checkpoint(note: bytes, public: str) -> Checkpoint:
    """Refuse unless the registry signed in both ways, and each line by its key holds."""
    try:
        parts = _NOTE.fullmatch(note.decode()) or _refuse("is not a signed note")
        lines = [line.split(" ") for line in parts["signatures"].splitlines()]
        signatures = [_unbase64(data) for _, name, data in lines if name == origin_of(public)]
        root = _unbase64(parts["root"])
    except ValueError:
        _refuse("is not a signed note")
    plain, timed = (
        [each[4:] for each in signatures if each[:4] == key_id] or [b""]
        for key_id in (_key_id(public, _ED25519), _key_id(public, _COSIGNATURE))
    )
    text = parts["text"].encode()
    for signature in plain:
        if parts["origin"] != origin_of(public) or not verify(public, text, signature):
            _refuse("is not signed by the registry's key")
    return Checkpoint(int(parts["size"]), root, max(_time_in(each, text, public) for each in timed))


def _time_in(cosignature: bytes, text: bytes, public: str) -> int:
    time = int.from_bytes(cosignature[:8], "big")
    if time > _LAST_TIME or not verify(public, _cosigned(text, time), cosignature[8:]):
        _refuse("has no time signed by the registry's key")
    return time


def _key_id(public: str, kind: bytes) -> bytes:
    return sha256(
        origin_of(public).encode() + b"\n" + kind + (public_bytes(public) or b"")
    ).digest()[:4]


def _cosigned(text: bytes, time: int) -> bytes:
    return b"cosignature/v1\ntime %d\n%b" % (time, text)


def _unbase64(text: str) -> bytes:
    data = b64decode(text)
    if b64encode(data).decode() != text:
        raise ValueError("the padding bits are not zero")
    return data


def _refuse(fault: str) -> NoReturn:
    raise ScellisError.of("integrity", f"the checkpoint {fault}") from None
