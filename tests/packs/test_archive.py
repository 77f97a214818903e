import io
import json
import struct
import tracemalloc
import warnings
import zipfile

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.packs.archive import JSON_BYTES, PackLimits, read_pack, write_pack
from scellis.packs.envelope import sign
from scellis.packs.keys import Key
from scellis.packs.manifest import MANIFEST_TYPE, sign_manifest
from scellis.proofs.receipts import Obligation, Receipt

from support.packing import KEY, Workshop

SHOP = Workshop()
INNER = SHOP.block("inner", more_files={"table.bin": b"\0\1\2"})
OUTER = SHOP.block("outer", INNER)
CLAIM = Obligation("gradient", INNER.pin, INNER.digest)
RECEIPT = Receipt(obligation=CLAIM, device=None, runner="1", outcome="passed")
PACK = SHOP.pack(OUTER, INNER, extras={"README.md": b"Hello"}, receipts=[RECEIPT])


def written(pack, *limits):
    stream = io.BytesIO()
    write_pack(pack, stream, *limits)
    return stream.getvalue()


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(stream, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return stream.getvalue()


def assert_refused(data, code, cause, *limits):
    with pytest.raises(ScellisError, match=cause) as refusal:
        read_pack(io.BytesIO(data), *limits)
    assert refusal.value.code == code


def member(digest):
    return "blobs/" + digest.removeprefix("sha256:")


BYTES = written(PACK)
MEMBERS = members_of(BYTES)
TABLE = member(INNER.files["table.bin"])


@pytest.mark.parametrize("data", [BYTES, zipped(MEMBERS.items(), zipfile.ZIP_DEFLATED)], ids=len)
def test_a_pack_reads_back_as_it_was_written(data):
    pack = read_pack(io.BytesIO(data))
    assert replace(pack, read=None) == replace(PACK, read=None, key=None)
    assert pack.signer == KEY.public
    assert pack.read(pack.manifest.extras["README.md"]) == b"Hello"
    assert written(pack) == BYTES


def test_the_bytes_depend_on_neither_order_nor_time():
    again = SHOP.pack(INNER, OUTER, extras={"README.md": b"Hello"}, receipts=[RECEIPT])
    assert written(again) == BYTES
    dates = {each.date_time for each in zipfile.ZipFile(io.BytesIO(BYTES)).infolist()}
    assert dates == {(1980, 1, 1, 0, 0, 0)}


def test_identity_leaves_out_receipts_and_signer():
    assert SHOP.pack(INNER, receipts=[RECEIPT]).digest == SHOP.pack(INNER).digest
    assert SHOP.pack(INNER, key=Key.generate()).digest == SHOP.pack(INNER).digest
    assert SHOP.pack(INNER, extras={"README": b""}).digest != SHOP.pack(INNER).digest
    assert SHOP.pack(OUTER).manifest.needs == {INNER.pin: INNER.digest}


@pytest.mark.parametrize("name", MEMBERS)
def test_each_member_is_needed_once_and_unchanged(name):
    others = [each for each in MEMBERS.items() if each[0] != name]
    assert_refused(zipped(others), "integrity", "is missing")
    assert_refused(zipped([*MEMBERS.items(), (name, MEMBERS[name])]), "integrity", "same name")
    assert_refused(zipped([*others, (name, MEMBERS[name] + b"x")]), "integrity", None)


@pytest.mark.parametrize("name", ["../escape", "blobs/", member(digest_of(b"stowaway"))])
def test_an_unlisted_member_is_refused(name):
    assert_refused(zipped([*MEMBERS.items(), (name, b"stowaway")]), "integrity", "doesn't list")


def test_an_entity_under_another_name_is_refused():
    entities = {INNER.pin: OUTER.digest, OUTER.pin: INNER.digest}
    envelope = sign_manifest(replace(PACK.manifest, entities=entities), KEY).envelope
    assert_refused(written(replace(PACK, envelope=envelope)), "integrity", "it lists")


def test_a_manifest_has_one_encoding():
    envelope = sign(MANIFEST_TYPE, json.dumps(json.loads(PACK.document), indent=1).encode(), KEY)
    members = MEMBERS | {"envelope.json": msgspec.json.encode(envelope)}
    assert_refused(zipped(members.items()), "integrity", "not canonical")


@pytest.mark.parametrize("summary", [b'""', '"\uffff"'.encode()])
def test_a_manifest_spells_no_default_and_is_i_json(summary):
    document = PACK.document.replace(b'"Tools"', summary)
    members = MEMBERS | {"envelope.json": msgspec.json.encode(sign(MANIFEST_TYPE, document, KEY))}
    assert_refused(zipped(members.items()), "integrity", "not canonical")


def test_a_file_that_changes_after_the_check_is_refused():
    stream = io.BytesIO(BYTES)
    pack = read_pack(stream)
    stream.getbuffer()[BYTES.index(b"Hello")] ^= 1
    with pytest.raises(ScellisError, match="integrity"):
        pack.read(digest_of(b"Hello"))


@settings(max_examples=500)
@given(st.integers(0, len(BYTES) - 1), st.binary(min_size=1, max_size=8), st.booleans())
def test_damage_is_refused_or_changes_nothing(place, noise, cut):
    data = BYTES[:place] + (b"" if cut else noise + BYTES[place + len(noise) :])
    try:
        pack = read_pack(io.BytesIO(data))
    except ScellisError as refusal:
        assert refusal.code in ("integrity", "limit")
    else:
        assert written(pack) == BYTES


def test_the_limits_hold_on_both_sides():
    size, files = sum(map(len, MEMBERS.values())), len(PACK.blobs)
    assert read_pack(io.BytesIO(written(PACK, PackLimits(size, files))), PackLimits(size, files))
    for most, cause in [
        (PackLimits(size=size - 1), "MiB"),
        (PackLimits(files=files - 1), "files"),
    ]:
        assert_refused(BYTES, "limit", cause, most)
        with pytest.raises(ScellisError, match=cause):
            written(PACK, most)


def test_a_shared_blob_counts_for_each_file():
    copies = {f"copy{number}.bin": bytes(MIB) for number in range(3)}
    data = written(SHOP.pack(SHOP.block("copies", more_files=copies)))
    assert_refused(data, "limit", "2 MiB", PackLimits(size=2 * MIB))


def test_a_bomb_is_refused_unopened():
    members = (MEMBERS | {TABLE: bytes(8 * MIB)}).items()
    assert_refused(zipped(members, zipfile.ZIP_DEFLATED), "limit", "100 times its size")
    assert_refused(zipped(MEMBERS.items(), zipfile.ZIP_BZIP2), "integrity", "nor deflated")


def peak_memory(work, *arguments):
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_bomb_that_understates_its_size_is_not_unpacked():
    data = bytearray(zipped((MEMBERS | {TABLE: bytes(32 * MIB)}).items(), zipfile.ZIP_DEFLATED))
    entry = data.rindex(b"PK\1\2", 0, data.rindex(TABLE.encode()))
    struct.pack_into("<I", data, entry + 24, 3)
    assert peak_memory(assert_refused, bytes(data), "integrity", "CRC") < 4 * MIB


def test_a_directory_of_countless_entries_is_not_parsed():
    data = zipped([("a", b"")])
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    directory, trailer = data[start:end] * 300_000, bytearray(data[end:])
    struct.pack_into("<I", trailer, 12, len(directory))
    data = b"".join([data[:start], directory, trailer])
    assert peak_memory(assert_refused, data, "limit", "50,000 files") < MIB


def test_large_files_are_checked_as_a_stream_and_large_json_is_refused():
    data = written(SHOP.pack(SHOP.block("big", more_files={"weights.bin": bytes(24 * MIB)})))
    assert peak_memory(read_pack, io.BytesIO(data)) < 6 * MIB
    members = MEMBERS | {"receipts.json": b"[]".ljust(JSON_BYTES + 1)}
    assert_refused(zipped(members.items()), "limit", "receipts.json")
