"""Signed requests. Each kind is a DSSE payload type of its own, so none passes for another."""

from typing import ClassVar, TypeVar

import msgspec
from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.packs.envelope import payload_type_of, signed_bytes
from scellis.packs.keys import Key, verify

KEYS_PATH = "/v1/keys"


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    kind: ClassVar[str]  # names the payload type

    registry: str  # the key of the only registry where it counts


class Signed(Struct, forbid_unknown_fields=True):
    request: bytes
    signer: str
    signature: bytes


R = TypeVar("R", bound=Request)


def sign_request(request: Request, key: Key) -> Signed:
    document = msgspec.json.encode(request)
    return Signed(document, key.public, key.sign(_message(type(request), document)))


def open_request(form: type[R], signed: Signed, registry: str) -> R:
    """The caller decides whether the signer may ask for it."""
    if not verify(signed.signer, _message(form, signed.request), signed.signature):
        raise ScellisError.of("integrity", f"the signature of a {form.kind} request doesn't hold")
    try:
        request = msgspec.json.decode(signed.request, type=form)
    except (ValueError, RecursionError) as error:
        message = f"a {form.kind} request can't be read: {str(error)!r:.200}"
        raise ScellisError.of("integrity", message) from None
    if request.registry != registry:
        raise ScellisError.of("forbidden", f"a {form.kind} request is for another registry")
    return request


def _message(form: type[Request], document: bytes) -> bytes:
    return signed_bytes(payload_type_of(form.kind, 1), document)
