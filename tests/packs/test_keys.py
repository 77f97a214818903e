import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key, holds_private_key, key_path, load_key, new_key, verify

posix = pytest.mark.skipif(os.name != "posix", reason="file modes")


def test_the_ed25519_vectors(shared):
    lines = (shared / "vectors/ed25519/sign.input").read_text().split()
    assert len(lines) == 64
    for line in lines:
        secret, public, message, signed, _ = map(bytes.fromhex, line.split(":"))
        key, signature = Key(secret[:32]), signed[:64]
        assert key.public == f"ed25519:{public.hex()}"
        assert key.sign(message) == signature
        assert verify(key.public, message, signature)
        assert not verify(key.public, message + b"x", signature)
        assert not verify(key.public, message, bytes([signature[0] ^ 1]) + signature[1:])


def test_bytes_cannot_move_between_signature_and_message():
    key = Key.generate()
    signature = key.sign(b"ab")
    assert not verify(key.public, b"b", signature + b"a")
    assert not verify(key.public, signature[-1:] + b"ab", signature[:-1])


def test_a_public_key_has_one_spelling():
    key = Key(bytes(32))
    digits = key.public.removeprefix("ed25519:")
    for other in (digits, f"ed25519:{digits.upper()}", key.public + "\n", key.public[:-2], ""):
        assert not verify(other, b"m", key.sign(b"m"))


def test_the_neutral_point_signs_nothing():
    neutral = (1).to_bytes(32, "little")
    assert not verify(f"ed25519:{neutral.hex()}", b"anything", neutral + bytes(32))


def test_an_owner_has_one_key_under_both_spellings(home):
    key = new_key(home, "my_lab")
    assert load_key(home, "my-lab").public == key.public
    with pytest.raises(ScellisError, match="never overwritten") as refusal:
        new_key(home, "my-lab")
    assert refusal.value.code == "conflict"
    assert load_key(home, "my_lab").public == key.public


def test_one_of_several_racing_writers_wins(home):
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(new_key, home, "ada") for _ in range(8)]
    winners = [each.result().public for each in tries if not each.exception()]
    assert winners == [load_key(home, "ada").public]
    assert [path.name for path in (home / "keys").iterdir()] == ["ada.key"]


@posix
def test_a_key_file_is_private_and_must_stay_so(home):
    new_key(home, "ada")
    path = key_path(home, "ada")
    assert path.stat().st_mode & 0o777 == 0o600
    assert path.parent.stat().st_mode & 0o777 == 0o700
    path.chmod(0o644)
    with pytest.raises(ScellisError, match="chmod 600"):
        load_key(home, "ada")


@pytest.mark.parametrize("owner", ["../ada", "Ada", "core", "nul", ""])
def test_a_bad_owner_makes_no_file(home, owner):
    with pytest.raises(ScellisError) as refusal:
        new_key(home, owner)
    assert refusal.value.code == "input"
    assert not list(home.iterdir())


def test_a_missing_key_names_the_command(home):
    with pytest.raises(ScellisError, match="scellis key new ada"):
        load_key(home, "ada")


@pytest.mark.parametrize("change", [{"scellis_private_key": 2}, {"algorithm": "rsa"}, {"seed": 1}])
def test_an_unreadable_key_file_is_refused_without_its_secret(home, change):
    new_key(home, "ada")
    path = key_path(home, "ada")
    fields = json.loads(path.read_text())
    path.write_text(json.dumps(fields | change))
    with pytest.raises(ScellisError, match="not a key file") as refusal:
        load_key(home, "ada")
    assert fields["seed"] not in str(refusal.value)


def test_private_keys_are_recognised(home):
    key = new_key(home, "ada")
    assert holds_private_key([key_path(home, "ada").read_bytes()])
    for label in (b"PRIVATE KEY", b"OPENSSH PRIVATE KEY", b"PGP PRIVATE KEY BLOCK"):
        assert holds_private_key([b"notes\n-----BEGIN " + label + b"-----\n"])
    assert not holds_private_key([b"-----BEGIN PUBLIC KEY-----\n" + key.public.encode()])


@pytest.mark.parametrize(
    "mark",
    [b"-----BEGIN PGP PRIVATE KEY BLOCK-----", b'"scellis_private_key"' + b"\n" * 999 + b":"],
)
@pytest.mark.parametrize("size", [1, 7, 300])
def test_a_key_is_found_wherever_a_file_is_cut(mark, size):
    def chunks(data):
        return (data[start : start + size] for start in range(0, len(data), size))

    assert holds_private_key(chunks(bytes(290) + mark + bytes(9)))
    assert not holds_private_key(chunks(bytes(290) + mark[:-1] + bytes(9)))
