from base64 import b64decode, b64encode
from hashlib import sha256

from nacl.signing import VerifyKey

from scellis.packs.keys import Key, public_bytes
from scellis.registry.protocol.checkpoints import Checkpoint, open_checkpoint, sign_checkpoint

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
