import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from scellis.entities.errors import ScellisError
from scellis.packs.envelope import (
    MAX_SIGNATURES,
    Signature,
    decode_envelope,
    open_envelope,
    payload_type_of,
    sign,
    signed_bytes,
)
from scellis.packs.keys import Key
from scellis.packs.manifest import MANIFEST_TYPE, Manifest, open_manifest, sign_manifest

KEY, OTHER = Key(bytes(32)), Key(bytes(range(32)))
NOTE = payload_type_of("note", 1)
DIGEST = "sha256:" + "0" * 64


def test_the_signed_bytes_are_those_of_the_dsse_protocol():
    assert signed_bytes("a/b", b"x y") == b"DSSEv1 3 a/b 3 x y"
    assert signed_bytes("é", b"") == "DSSEv1 2 é 0 ".encode()


@given(st.binary(), st.booleans())
def test_an_envelope_opens_in_either_base64_alphabet(payload, url_safe):
    fields = msgspec.to_builtins(sign(NOTE, payload, KEY))
    assert fields.keys() == {"payload", "payloadType", "signatures"}
    if url_safe:
        alphabet = str.maketrans("+/", "-_", "=")
        fields["payload"] = fields["payload"].translate(alphabet)
        fields["signatures"][0]["sig"] = fields["signatures"][0]["sig"].translate(alphabet)
    envelope = decode_envelope(json.dumps(fields | {"later": "is ignored"}).encode())
    assert open_envelope(envelope, NOTE)[:2] == (payload, KEY.public)


GOOD = sign(NOTE, b"yes", KEY)
FORGED = Signature(GOOD.signatures[0].sig, OTHER.public)


@pytest.mark.parametrize(
    "envelope",
    [
        replace(GOOD, payload=sign(NOTE, b"no", KEY).payload),
        replace(GOOD, payload="e!WVz"),
        replace(GOOD, signatures=()),
        replace(GOOD, signatures=(FORGED,)),
        replace(GOOD, signatures=(Signature(FORGED.sig),)),
        sign(payload_type_of("note", 2), b"yes", KEY),
        replace(sign(payload_type_of("yank", 1), b"yes", KEY), payload_type=NOTE),
    ],
)
def test_a_changed_envelope_is_refused(envelope):
    with pytest.raises(ScellisError) as refusal:
        open_envelope(envelope, NOTE)
    assert refusal.value.code == "integrity"


@pytest.mark.parametrize("other", [FORGED, Signature("not base64!", KEY.public)])
def test_the_signer_is_a_key_whose_signature_holds(other):
    envelope = replace(GOOD, signatures=(other, *GOOD.signatures))
    assert open_envelope(envelope, NOTE)[1:] == (KEY.public, KEY.sign(signed_bytes(NOTE, b"yes")))


def test_what_is_no_envelope_is_refused():
    crowded = msgspec.json.encode(replace(GOOD, signatures=GOOD.signatures * (MAX_SIGNATURES + 1)))
    for data in (b"", b"{}", b'{"payload": "\xff"}', b'{"x":' + b"[" * 100_000, crowded):
        with pytest.raises(ScellisError, match="not a DSSE envelope"):
            decode_envelope(data)


def test_the_first_manifest_format_keeps_its_bytes():
    entities = {"user/a_b/x@1": DIGEST}
    manifest = Manifest(name="a-b/p", version=2, format=1, entities=entities, needs={}, extras={})
    signed = sign_manifest(manifest, KEY)
    assert signed.document.decode() == (
        f'{{"entities":{{"user/a_b/x@1":"{DIGEST}"}},"extras":{{}},"format":1,'
        '"name":"a-b/p","needs":{},"version":2}'
    )
    assert signed.envelope.payload_type == "application/vnd.scellis.pack.v1+json"
    assert open_manifest(signed.envelope) == signed


@pytest.mark.parametrize("change", [{"format": 2}, {"more": 1}, {"extras": {"README": "md5:0"}}])
def test_a_signed_manifest_of_another_form_is_refused(change):
    fields = {"format": 1, "entities": {}, "needs": {}, "extras": {}} | change
    with pytest.raises(ScellisError, match="not a Pack manifest"):
        open_manifest(sign(MANIFEST_TYPE, json.dumps(fields).encode(), KEY))
