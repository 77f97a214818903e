"""Each place that holds bytes by their digest, with one of them changed."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import astuple, replace

from scellis.engine.paged import PAGE, PagedFile, page_states
from scellis.entities.blobs import LARGE_BLOB, in_file, in_memory, mismatch
from scellis.entities.digests import digest_of
from scellis.packs import builtins
from scellis.packs.keys import Key
from scellis.packs.manifest import sign_manifest
from scellis.packs.pack import Pack
from scellis.registry.admin.backups import back_up
from scellis.registry.admin.fsck import fsck
from scellis.registry.admin.mirroring import mirror
from scellis.registry.client.downloads import discard
from scellis.registry.client.known import Head, KnownRegistries
from scellis.registry.client.vendor import HEADER, Vendor
from scellis.registry.ledger.copies import check_copy
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.ledger.objects import RELAY, Objects, blob_key
from scellis.registry.protocol.events import EntitiesCopied, decode_event
from scellis.registry.protocol.routes import DEFAULT_URL
from scellis.resolver.pins import Held

from support.authoring import FIXTURES, copy_of
from support.packing import KEY, Workshop, enter
from support.registries import refused
from support.resolving import Shelf, draft, locked
from support.simulator import Simulator

SHOP = Workshop()
DIGEST = digest_of(b"right")


@pytest.fixture
def data(tmp_path):
    """A registry with releases, a copy and an index."""
    folder = copy_of(FIXTURES / "formats/v1/registry", tmp_path)
    (folder / "registry.key").chmod(0o600)
    open_log(folder).close()
    return Data(folder)


@pytest.mark.parametrize(
    ("table", "column", "pin"),
    [
        ("blobs", "data", None),
        ("entities", "document", "user/kim/top@1"),
        ("copies", "document", "user/lee/double@1"),
    ],
)
def test_the_index(data, table, column, pin):
    with closing(data.log()) as log:
        (file,) = log.view().release("user/kim/top@1").entity.files.values()
    with closing(sqlite3.connect(data.index_path)) as index, index:
        index.execute(f"UPDATE {table} SET {column} = CAST({column} || ' ' AS BLOB)")
    with closing(data.log()) as log, refused("integrity", "should be"):
        log.view().release(pin) if pin else log._follower.index.read(file)


def test_an_index_of_another_log_is_not_resumed(data, tmp_path):
    with closing(open_log(other := tmp_path / "other")) as log:
        enter(log, SHOP.pack(SHOP.block("leaf")))
    data.index_path.write_bytes((other / "index.sqlite").read_bytes())
    with closing(data.log()) as log:
        assert log.view().release("user/ada/leaf@1") is None


def test_an_object(data):
    data.storage.create(blob_key(DIGEST), b"wrong")
    with refused("integrity", "should be"):
        Objects(data.storage).blob(DIGEST)


@pytest.mark.parametrize("prefix", ["", RELAY])
def test_an_object_that_the_log_does_not_name(data, prefix):
    data.storage.create(key := prefix + blob_key(DIGEST), b"wrong")
    with refused("integrity", f"{key} is damaged"):
        fsck(data)


def test_a_large_file_of_a_pack(tmp_path):
    large = bytes(LARGE_BLOB)
    with closing(open_log(tmp_path)) as log:
        enter(log, SHOP.pack(SHOP.block("leaf", more_files={"large.bin": large})))
    (tmp_path / "storage" / blob_key(digest_of(large))).write_bytes(b"1" + large[1:])
    with refused("integrity", "ada/tools@1: blobs/.* is damaged"):
        fsck(Data(tmp_path))


def test_a_file_of_a_copy(data):
    with closing(data.log()) as log:
        view = log.view()
        events = (decode_event(leaf) for leaf, _ in view.leaves(0, view.size, ()))
        event = next(each for each in events if isinstance(each, EntitiesCopied))
        (file,) = view.release("user/lee/double@1").entity.files.values()
        with refused("integrity", "should be"):
            check_copy(event, lambda digest: view.read(digest) + b" " * (digest == file))


def test_a_registry_under_another_key(data, tmp_path):
    Key.generate().save(other := tmp_path / "other.key")
    with refused("integrity", "another key"):
        Data(data.location, other).signing_key(data.public_key())
    data.storage.create("mirror", b"")
    with refused("integrity", "another key"):
        data.read_only_log(create_for=KEY.public)


def test_a_mirror_takes_no_entity_under_another_name(tmp_path, home):
    pack, origin = SHOP.pack(leaf := SHOP.block("leaf")), Simulator()
    manifest = replace(pack.manifest, entities={"user/ada/other@1": leaf.digest})
    origin.claim("ada", KEY)
    origin.publish(Pack(*astuple(sign_manifest(manifest, KEY)), pack.entities, (), pack.read))
    with origin.listening() as url, refused("integrity", "as 'user/ada/other@1'"):
        mirror(url, Data(tmp_path), home)


def test_a_download_that_is_not_kept():
    with refused("integrity"):
        discard(DIGEST, in_memory(b"wrong", DIGEST))


def test_a_file_that_is_read_in_pages(tmp_path):
    (path := tmp_path / "weights").write_bytes(content := bytes(2 * PAGE + 1))
    blob = in_file(path, digest_of(content), mismatch(digest_of(content), "a file"))
    paged = PagedFile("weights", blob, page_states(blob))
    path.write_bytes(content[:-1] + b"1")
    assert paged.read(1, PAGE) == bytes(PAGE)
    with refused("integrity", "changed after it was verified"):
        paged.read(2 * PAGE, 1)
    with refused("integrity", "should be"):
        page_states(blob)


def test_core(tmp_path, monkeypatch):
    sealed = builtins.SEALED.read_bytes().replace(b'"summary":"', b'"summary":"!', 1)
    (path := tmp_path / "sealed.jsonl").write_bytes(sealed)
    monkeypatch.setattr(builtins, "SEALED", path)
    with refused("integrity", "a core entity"):
        builtins.core.__wrapped__()


def test_two_sides_of_a_merged_lock():
    (shelf := Shelf()).publish(draft("user/o/lib"))
    ours = locked([draft("user/me/app", ["user/o/lib"])], shelf)
    theirs = ours | {"user/o/lib@1": replace(ours["user/o/lib@1"], digest=DIGEST)}
    with refused("integrity", "different digests"):
        Held.by(ours, theirs)


def test_the_record_of_a_known_registry(home):
    (known := KnownRegistries(home)).remember(DEFAULT_URL, KEY.public, Head())
    (path,) = (home / "registries/v1").iterdir()
    path.write_text(path.read_text().replace(KEY.public, Key.generate().public))
    with refused("integrity", "is damaged"):
        known.key(DEFAULT_URL)


def test_the_checksum_of_a_vendor_folder(tmp_path):
    index = copy_of(FIXTURES / "formats/v1/workspace", tmp_path) / "vendor/scellis/index"
    index.write_bytes(HEADER + bytes(32) + index.read_bytes()[len(HEADER) + 32 :])
    with refused("integrity", "it was changed"):
        Vendor(index)


def test_the_backup_of_a_registry_without_events_is_no_other_ones(data, tmp_path):
    open_log(tmp_path / "empty").close()
    back_up(Data(tmp_path / "empty"), backup := Data(tmp_path / "backup"))
    with refused("conflict", "the backup of another registry"):
        back_up(data, backup)
