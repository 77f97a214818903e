"""Signed messages, as DSSE v1 envelopes (https://github.com/secure-systems-lab/dsse).

A signature covers the payload and its type, and each kind of message has a versioned type of its
own, so one kind can't pass for another. `keyid` is the public key itself. Opening an envelope
tells which key signed it; whether that key speaks for an owner is for the caller to decide.
"""

import base64
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key, verify

MAX_SIGNATURES = 8  # Each costs a pass over the payload.


class Signature(Struct, frozen=True, gc=False):
    sig: str
    keyid: str = ""


class Envelope(Struct, frozen=True, gc=False, rename="camel"):
    payload: str
    payload_type: str
    signatures: Annotated[tuple[Signature, ...], Meta(max_length=MAX_SIGNATURES)]


class Opened(NamedTuple):
    payload: bytes
    signer: str
    signature: bytes


_decoder = msgspec.json.Decoder(Envelope)


def payload_type_of(kind: str, version: int) -> str:
    return f"application/vnd.scellis.{kind}.v{version}+json"


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def sign(payload_type: str, payload: bytes, key: Key) -> Envelope:
    signature = key.sign(signed_bytes(payload_type, payload))
    return enveloped(payload_type, payload, key.public, signature)


def enveloped(payload_type: str, payload: bytes, signer: str, signature: bytes) -> Envelope:
    return Envelope(_base64(payload), payload_type, (Signature(_base64(signature), signer),))


def open_envelope(envelope: Envelope, payload_type: str) -> Opened:
    """The payload, and the first key whose signature holds."""
    if envelope.payload_type != payload_type:
        message = f"a signed message has the type {envelope.payload_type!r:.100}"
        hint = "a newer Scellis may have written it"
        raise ScellisError.of("integrity", f"{message}, not {payload_type!r}", hint)
    payload = _unbase64(envelope.payload)
    signed = signed_bytes(payload_type, payload)
    for each in envelope.signatures:
        with suppress(ScellisError):  # One that can't be read spoils no other.
            if verify(each.keyid, signed, signature := _unbase64(each.sig)):
                return Opened(payload, each.keyid, signature)
    message = f"no signature holds for this {payload_type} message"
    raise ScellisError.of("integrity", message, "it was changed after signing; get it again")


def decode_envelope(data: bytes | msgspec.Raw) -> Envelope:
    try:
        return _decoder.decode(data)
    except (ValueError, RecursionError) as error:
        raise ScellisError.of("integrity", f"not a DSSE envelope: {error}") from None


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _unbase64(text: str) -> bytes:
    """DSSE allows both the standard and the URL-safe alphabet."""
    try:
        data = text.encode().replace(b"-", b"+").replace(b"_", b"/")
        return base64.b64decode(data + b"=" * (-len(data) % 4), validate=True)
    except ValueError as error:
        raise ScellisError.of("integrity", f"a DSSE envelope has bad base64: {error}") from None
