from base64 import b64decode, b64encode
from hashlib import sha256

import pytest
from nacl.signing import VerifyKey

from scellis.packs.keys import Key, public_bytes
from scellis.registry.protocol.checkpoints import (
    Checkpoint,
    open_checkpoint,
    origin_of,
    sign_checkpoint,
)

from support.registries import refused

KEY = Key(bytes(range(32)))
CHECKPOINT = Checkpoint(7, sha256(b"root").digest(), 1_700_000_000)
NOTE = sign_checkpoint(CHECKPOINT, KEY)


def test_a_note_verifies_by_the_specification_alone():
    text, _, lines = NOTE.decode().partition("\n\n")
    origin, size, root = text.split("\n")
    assert (size, b64decode(root)) == ("7", CHECKPOINT.root)
    public = public_bytes(KEY.public)
    messages = {1: f"{text}\n", 4: f"cosignature/v1\ntime 1700000000\n{text}\n"}
    for line, (kind, message) in zip(lines.splitlines(), messages.items(), strict=True):
        dash, name, encoded = line.split(" ")
        signature = b64decode(encoded)
        assert (dash, name) == ("\N{EM DASH}", origin)
        assert signature[:4] == sha256(f"{name}\n{chr(kind)}".encode() + public).digest()[:4]
        assert signature[4:-64] == (CHECKPOINT.time.to_bytes(8, "big") if kind == 4 else b"")
        VerifyKey(public).verify(message.encode(), signature[-64:])


def test_signatures_of_unknown_keys_are_ignored():
    witness = f"— witness.example/w1 {b64encode(bytes(76)).decode()}\n".encode()
    assert open_checkpoint(NOTE + 16 * witness, KEY.public) == CHECKPOINT


def test_each_changed_bit_is_refused():
    for at in range(len(NOTE)):
        for bit in range(8):
            with refused("integrity"):
                open_checkpoint(
                    NOTE[:at] + bytes([NOTE[at] ^ 1 << bit]) + NOTE[at + 1 :], KEY.public
                )


def test_a_note_needs_its_time_and_the_right_key():
    with refused("integrity", "no time"):
        open_checkpoint(b"".join(NOTE.splitlines(keepends=True)[:-1]), KEY.public)
    with refused("integrity", "not signed by"):
        open_checkpoint(NOTE, Key.generate().public)


@pytest.mark.parametrize("forged", [-1, -2])
@pytest.mark.parametrize("first", [True, False])
def test_every_line_by_the_known_key_must_hold(forged, first):
    *head, plain, timed = NOTE.splitlines(keepends=True)
    wrong = sign_checkpoint(CHECKPOINT._replace(size=8), KEY).splitlines(keepends=True)[forged]
    lines = [wrong, plain, timed] if first else [plain, timed, wrong]
    with refused("integrity", "signed by the registry's key"):
        open_checkpoint(b"".join(head + lines), KEY.public)


def test_of_several_times_the_latest_counts():
    later = CHECKPOINT._replace(time=CHECKPOINT.time + 60)
    older = NOTE.splitlines(keepends=True)[-1]
    assert open_checkpoint(sign_checkpoint(later, KEY) + older, KEY.public) == later


def test_a_time_has_at_most_63_bits():
    last = CHECKPOINT._replace(time=2**63 - 1)
    assert open_checkpoint(sign_checkpoint(last, KEY), KEY.public) == last
    with refused("integrity", "no time"):
        open_checkpoint(sign_checkpoint(last._replace(time=2**63), KEY), KEY.public)


def signed_text(text):
    """The note of any text, with both of the key's signatures."""
    ids = [b64decode(line.split()[2])[:4] for line in NOTE.splitlines()[-2:]]
    timed = bytes(8) + KEY.sign(b"cosignature/v1\ntime 0\n" + text)
    lines = (b64encode(each).decode() for each in (ids[0] + KEY.sign(text), ids[1] + timed))
    return text + "".join(["\n", *(f"— {origin_of(KEY.public)} {x}\n" for x in lines)]).encode()


def test_the_text_has_one_form_and_may_have_extension_lines():
    text = NOTE.partition(b"\n\n")[0] + b"\n"
    assert open_checkpoint(signed_text(text + b"more\n"), KEY.public)[:2] == CHECKPOINT[:2]
    for wrong in (
        text.replace(b"scellis/", b"other/"),
        text.replace(b"\n7\n", b"\n07\n"),
        text[:-3] + bytes([text[-3] + 1]) + text[-2:],  # the same root, with a padding bit set
        text + b"\nmore\n",
        text + b"a\tb\n",
    ):
        with refused("integrity"):
            open_checkpoint(signed_text(wrong), KEY.public)
