"""Publishing to a real registry, and what survives its restarts."""

import io
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from scellis.entities.errors import ScellisError
from scellis.packs.archive import write_pack
from scellis.packs.keys import Key
from scellis.registry.ledger import log as log_module
from scellis.registry.ledger.data import open_log
from scellis.registry.ledger.storage import FolderStorage
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.server.publishing import commit_pack

from support.owners import signed_for
from support.packing import Workshop
from support.registries import client, contents, refused, running_registry

SHOP = Workshop()
LEAF = SHOP.block("leaf")
FIRST = SHOP.pack(LEAF)
OTHER = SHOP.block("other")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with running_registry(data) as url:
        url.storage = data / "storage"
        publisher = client(url, tmp_path_factory.mktemp("publisher"))
        assert publisher.publish(FIRST).created
        publisher.publish(SHOP.pack(SHOP.block("user/a_b/leaf"), name="a_b/tools"))
        yield url


def archive(pack):
    write_pack(pack, stream := io.BytesIO())
    return stream.getvalue()


def refusal(url, body, status):
    before = contents(url.storage)
    headers = {}
    if not isinstance(body, bytes):
        body, headers = archive(body), signed_for(url, body)
    response = url.request("POST", "/v1/packs", body, headers=headers)
    assert (response.status, contents(url.storage)) == (status, before)
    return [(error["code"], error["message"]) for error in response.json()["errors"]]


def test_the_same_pack_again_succeeds_and_changes_nothing(url, home):
    before = contents(url.storage)
    published = client(url, home).publish(FIRST)
    assert (published.created, published.digest) == (False, FIRST.digest)
    assert (published.tiers, published.notes) == ({LEAF.pin: "community"}, {})
    assert contents(url.storage) == before


@pytest.mark.parametrize("owner", ["ada", "a_b", "a-b"])
def test_another_key_is_forbidden(url, owner):
    pack = SHOP.pack(SHOP.block(f"user/{owner}/new"), name=f"{owner}/new", key=Key.generate())
    assert [code for code, _ in refusal(url, pack, 403)] == ["forbidden"]


def test_an_owner_keeps_its_first_spelling(url):
    pack = SHOP.pack(SHOP.block("user/a-b/leaf"), name="a-b/more")
    assert refusal(url, pack, 409) == [
        ("conflict", "the owner 'a-b' is spelled 'a_b' in this registry")
    ]


def test_new_content_under_a_published_version_conflicts(url):
    edited = SHOP.block("leaf", body="return x; // edited")
    [(code, message)] = refusal(url, SHOP.pack(edited, version=2), 409)
    assert (code, message.split()[0]) == ("conflict", LEAF.pin)
    [(code, message)] = refusal(url, SHOP.pack(LEAF, OTHER), 409)
    assert code == "conflict" and "the Pack ada/tools@1" in message


def test_all_four_gates_are_run_and_listed(url):
    caller = SHOP.block("caller", SHOP.block("user/kim/unpublished"))
    pack = SHOP.pack(caller, SHOP.op("double"), version=2, summary="", license="mine")
    errors = refusal(url, pack, 422)
    assert {code for code, _ in errors} == {"gate"}
    gates = {message.partition(" gate")[0] for _, message in errors}
    assert gates == {"lockfile", "receipts", "metadata", "licence"}


def test_a_refused_first_publish_claims_no_owner(url, home):
    entity = SHOP.block("user/zoe/leaf")
    with refused("gate", "licence"):
        client(url, home).publish(SHOP.pack(entity, name="zoe/x", license="", key=Key.generate()))
    assert client(url, home).publish(SHOP.pack(entity, name="zoe/x", key=Key.generate())).created


def test_a_damaged_archive_is_refused(url):
    good = archive(SHOP.pack(OTHER, version=2))
    for body in (b"", b"not a zip", good[:-30], good.replace(b"return x", b"return y")):
        assert [code for code, _ in refusal(url, body, 400)] == ["integrity"]


def test_an_acknowledged_publish_survives_a_kill_and_any_state_of_the_index(tmp_path, home):
    with running_registry(tmp_path) as url:
        client(url, home).publish(FIRST)
        url.stop(signal.SIGKILL)
    index = tmp_path / "index.sqlite"

    def mark_as_another_version():
        with closing(sqlite3.connect(index)) as connection:
            connection.executescript("DELETE FROM entities; PRAGMA user_version = 99")

    def garble():
        index.write_bytes(b"garbage" * 999)

    for damage in (lambda: None, index.unlink, garble, mark_as_another_version):
        damage()
        with closing(open_log(tmp_path)) as log:
            assert log.public_key == url.key
            assert log.view().release(LEAF.pin).entity.source(log.view().read) == "return x;\n"


def test_an_index_ahead_of_restored_storage_is_rebuilt(tmp_path):
    with closing(open_log(tmp_path)) as log:
        commit_pack(FIRST, log)
        commit_pack(SHOP.pack(OTHER, version=2), log)
    (tmp_path / "storage/log/1").unlink()
    with closing(open_log(tmp_path)) as log:
        assert log.view().entity_digests([LEAF.pin, OTHER.pin]) == {LEAF.pin: LEAF.digest}


def test_a_registry_without_its_key_or_with_an_edited_log_does_not_start(tmp_path):
    with closing(open_log(tmp_path)) as log:
        commit_pack(FIRST, log)
    (tmp_path / "index.sqlite").unlink()
    batch = tmp_path / "storage/log/0"
    batch.write_bytes(batch.read_bytes().replace(b'"ada"', b'"eve"'))
    with refused("integrity", "log/0 is damaged"):
        open_log(tmp_path)
    (tmp_path / "registry.key").unlink()
    with refused("integrity", "registry.key is missing"):
        open_log(tmp_path)


def test_racing_writers_on_one_storage_make_one_log(tmp_path):
    logs = [open_log(tmp_path / "0")]
    for name in "12":
        (tmp_path / name).mkdir()
        (tmp_path / name / "storage").symlink_to(tmp_path / "0/storage")
        shutil.copy(tmp_path / "0/registry.key", tmp_path / name)
    logs += [open_log(tmp_path / name) for name in "12"]

    def attempt(number):
        version, writer = divmod(number, 3)
        entity = SHOP.block("leaf", version=version + 1, body=f"return x; // {writer}")
        try:
            commit_pack(SHOP.pack(entity, version=version + 1), logs[writer])
        except ScellisError as error:
            assert error.code == "conflict"
            return None
        return entity

    with ThreadPoolExecutor(6) as pool:
        winners = [each for each in pool.map(attempt, range(45)) if each]
    assert sorted(each.record.version for each in winners) == list(range(1, 16))
    digests = {each.pin: each.digest for each in winners}
    assert all(log.view().entity_digests(digests) == digests for log in logs)
    assert len({log.tree.root(log.view().size) for log in logs}) == 1


def test_a_failed_write_leaves_the_log_as_it_was(tmp_path, monkeypatch):
    log, create = open_log(tmp_path), FolderStorage.create

    def full(self, key, data):
        if key.startswith("log/"):
            raise OSError(28, "No space left on device")
        return create(self, key, data)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(FolderStorage, "create", full)
        commit_pack(FIRST, log)
    assert log.view().size == len(log.tree) == 0
    assert commit_pack(FIRST, log)


def test_a_large_pack_is_two_objects(tmp_path):
    pack = SHOP.pack(*(SHOP.block(f"b{n}", body=f"return x; // {n}") for n in range(200)))
    commit_pack(pack, open_log(tmp_path))
    assert len(contents(tmp_path / "storage/log") | contents(tmp_path / "storage/blobs")) == 2


def test_the_checkpoints_time_is_renewed(tmp_path, monkeypatch):
    log = open_log(tmp_path)
    first = open_checkpoint(log.checkpoint(0), log.public_key)
    monkeypatch.setattr(log_module.time, "time", lambda: first.time + 61)
    assert open_checkpoint(log.checkpoint(0), log.public_key) == first._replace(
        time=first.time + 61
    )
