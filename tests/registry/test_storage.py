"""The log in a folder: groups, a shared index, crashes, fsck, backups and migrations."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from msgspec import structs

from scellis.cli.main import invoke
from scellis.entities.errors import ScellisError
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.admin.backups import back_up, restore
from scellis.registry.admin.fsck import fsck
from scellis.registry.ledger import formats
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.ledger.objects import Objects, blob_key
from scellis.registry.ledger.storage import FolderStorage
from scellis.registry.protocol.events import decode_event
from scellis.registry.server.publishing import commit_pack

from support.commands import User
from support.drills import delete_index, digests_of, resolves, sample_pack, send
from support.registries import contents, refused, running_registry

SMALL, LARGE = sample_pack("small"), sample_pack("large", large=True)


@pytest.fixture
def data(tmp_path):
    with closing(open_log(tmp_path / "data")) as log:
        commit_pack(SMALL, log)
        commit_pack(LARGE, log)
    return Data(tmp_path / "data")


def holds(log, *packs):
    view = log.view()
    return all(view.entity_digests(pack.entities) == digests_of(pack) for pack in packs)


def test_waiting_appends_share_a_batch_and_see_each_other(tmp_path, monkeypatch):
    log, commit, entered = open_log(tmp_path), Objects.commit, threading.Event()
    packs = [sample_pack(f"p{n // 2}", variant=n % 2) for n in range(6)]

    def slow_first(self, number, batch):
        entered.set()
        deadline = time.monotonic() + 30
        while number == 0 and len(log._waiting) < len(packs) and time.monotonic() < deadline:
            time.sleep(0.005)
        return commit(self, number, batch)

    monkeypatch.setattr(Objects, "commit", slow_first)
    with ThreadPoolExecutor(7) as pool:
        pool.submit(commit_pack, SMALL, log)
        entered.wait(30)
        errors = [each.exception() for each in [pool.submit(commit_pack, p, log) for p in packs]]
    assert [each.code for each in errors if each] == ["conflict"] * 3
    assert holds(log, *(pack for pack, error in zip(packs, errors, strict=True) if not error))
    found = fsck(Data(tmp_path))
    assert (found.batches, found.events) == (2, 5)


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "*"])
def test_two_servers_share_a_folder_and_outlive_its_index(data, suffix):
    with running_registry(data.location) as one, closing(data.log()) as other:
        assert send(one, before := sample_pack("before")) == 200
        for path in data.cache.glob(f"index.sqlite{suffix}"):
            path.unlink()
        assert send(one, after := sample_pack("after")) == 200
        assert commit_pack(last := sample_pack("last"), other)
        assert holds(other, SMALL, before, after)
        fsck(data)
        assert all(resolves(one, pack) for pack in (SMALL, before, after, last))


def test_a_view_never_reads_the_successor_of_its_index(data):
    with closing(data.log()) as log, ThreadPoolExecutor(1) as pool:
        view = log.view()
        delete_index(data.cache)
        with pytest.raises(OSError, match="being rebuilt"):
            pool.submit(view.pack_digest, SMALL.manifest.pin).result()
        assert holds(log, SMALL)


@pytest.mark.skipif(sys.platform != "linux", reason="the script fills a disk in Linux's ways")
def test_kills_and_a_full_disk_lose_nothing():
    script = Path(__file__).parents[2] / "scripts/stress-crashes"
    done = subprocess.run([sys.executable, script, "3"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_read_only_log_adopts_only_what_the_key_signed(data, tmp_path):
    source, batch = Objects(data.storage), Objects(data.storage).batch(0)
    blobs = source.bundled(*batch.bundles)
    with closing(data.log()) as origin:
        note = origin.checkpoint(2)
    with closing(Data(tmp_path / "copy").read_only_log(create_for=data.public_key())) as log:
        with refused("integrity"):
            log.adopt(0, batch.events[:1], note, blobs)
        assert log.adopt(0, batch.events, note, blobs)
        assert not log.adopt(0, batch.events, note, blobs)
    back_up(Data(tmp_path / "copy"), Data(tmp_path / "backup"))
    assert restore(Data(tmp_path / "backup"), Data(tmp_path / "restored")).events == 2
    with closing(open_log(tmp_path / "restored")) as log:
        assert holds(log, SMALL) and log.checkpoint(2) == note
        with refused("forbidden", "read-only"):
            commit_pack(LARGE, log)


def large_blob():
    return blob_key(next(digest for name, digest in LARGE.files if name == "data.bin"))


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(("harm", "word"), [(flip, "damaged"), (Path.unlink, "missing")])
@pytest.mark.parametrize("what", ["batch", "bundle", "large"])
def test_fsck_names_what_is_wrong_and_a_backup_fails_on_it(data, what, harm, word):
    bundle = blob_key(*Objects(data.storage).batch(0).bundles)
    key = {"batch": "log/0", "bundle": bundle, "large": large_blob()}[what]
    harm(data.cache / "storage" / key)
    with refused("integrity", f"{key}.* {word}") as caught:
        fsck(data)
    assert what != "bundle" or len(caught.value.problems) == 1  # and not each blob inside it
    with refused("integrity"):
        back_up(data, Data(data.cache / "backup"))


def test_fsck_checks_the_owners_signatures(data):
    leaf = Objects(data.storage).batch(1).events[0]
    event = decode_event(leaf)
    with closing(data.log()) as log:
        log.append(lambda _: [structs.replace(event, signature=bytes(64))])
    with refused("integrity", "signature"):
        fsck(data)


def test_fsck_lists_what_nothing_names_and_deletes_nothing(data):
    [orphan] = Objects(data.storage).put_blobs([b"never committed"])
    (data.cache / "storage/log/.2.abc.tmp").touch()
    before = contents(data.cache / "storage")
    assert fsck(data).unreferenced == [blob_key(orphan), "log/.2.abc.tmp"]
    assert contents(data.cache / "storage") == before


def test_no_server_writes_into_a_gap(data):
    (data.cache / "storage/log/0").unlink()
    delete_index(data.cache)
    with refused("integrity", "log/0 is missing"):
        data.log()


def test_backups_are_incremental(data, tmp_path):
    backup, restored = Data(tmp_path / "backup"), Data(tmp_path / "restored")
    data.storage.create("notes/kept", b"1")
    assert back_up(data, backup).copied == 6
    with closing(data.log()) as log:
        commit_pack(later := sample_pack("later"), log)
    assert [back_up(data, backup).copied for _ in range(2)] == [2, 0]
    assert restore(backup, restored).events == 4
    assert list(restored.storage.keys("notes")) == ["notes/kept"]
    with closing(restored.log()) as log:
        assert log.public_key == data.public_key() and holds(log, SMALL, LARGE, later)
        assert commit_pack(sample_pack("more"), log)


def test_a_token_that_was_revoked_after_the_backup_stays_dead(data, tmp_path):
    grant, secret = Grants(data.storage).issue("run", "stolen")
    back_up(data, backup := Data(tmp_path / "backup"))
    Grants(data.storage).revoke(grant.id)
    assert restore(backup, restored := Data(tmp_path / "restored")).revoked == 1
    assert Grants(restored.storage).find(secret) is None
    restore(backup, kept := Data(tmp_path / "kept"), keep_tokens=True)
    assert Grants(kept.storage).find(secret) == grant


def test_no_token_is_issued_or_revoked_in_a_backup(data, tmp_path, capsys):
    grant, _ = Grants(data.storage).issue("run", "kept")
    back_up(data, Data(backup := tmp_path / "backup"))
    before = contents(backup)
    for words in (["token", "new", "run"], ["invite"], ["token", "revoke", grant.id]):
        assert invoke(["registry", *words, "--data", str(backup)]) == 1
        assert "is a backup" in capsys.readouterr().err
    assert invoke(["registry", "token", "list", "--data", str(backup)]) == 0
    assert contents(backup) == before


def test_a_backup_never_takes_or_harms_other_files(data, tmp_path):
    backup = Data(tmp_path / "backup")
    backup.storage.create("photos/first", b"1")
    with refused("conflict", "not empty"):
        back_up(data, backup)
    assert list(backup.storage.keys()) == ["photos/first"]
    back_up(data, backup := Data(tmp_path / "other"))
    backup.storage.create("photos/later", b"1")
    back_up(data, backup)
    assert backup.storage.get("photos/later") == b"1"
    with refused("input", "one inside the other"):
        back_up(data, Data(data.cache / "storage/inner"))


def test_no_key_is_put_among_other_files(data, tmp_path):
    (folder := tmp_path / "volume").joinpath("lost+found").mkdir(parents=True)
    (folder / ".git").mkdir()
    with refused("conflict", "not empty"):
        back_up(data, Data(folder))
    assert {path.name for path in folder.iterdir()} == {".git", "lost+found"}
    (folder / ".git").rmdir()
    shutil.copy(data.key_file, folder)  # as a backup that was cut short leaves it
    assert back_up(data, Data(folder)).events == 3


def test_fsck_writes_nothing_into_a_backup(data, tmp_path, capsys):
    back_up(data, Data(backup := tmp_path / "backup"))
    before = contents(backup)
    assert invoke(["registry", "fsck", "--data", str(backup)]) == 0
    assert capsys.readouterr().out.endswith("all are sound.\n") and contents(backup) == before


def test_a_backup_beside_a_writer_is_whole(data, tmp_path, monkeypatch):
    keys, names = FolderStorage.keys, (f"p{number}" for number in range(1000))

    def publishing_after_each_listing(self, folder=""):
        listed = list(keys(self, folder))
        commit_pack(sample_pack(next(names)), log)
        return iter(listed)

    with closing(data.log()) as log, monkeypatch.context() as patch:
        patch.setattr(FolderStorage, "keys", publishing_after_each_listing)
        copied, size = back_up(data, Data(tmp_path / "backup")), log.view().size
    assert 3 < fsck(Data(tmp_path / "backup")).events == copied.events < size


def test_nothing_is_overwritten(data, tmp_path):
    backup, other = Data(tmp_path / "backup"), Data(tmp_path / "other")
    back_up(data, backup)
    other.log(create=True).close()
    shutil.copytree(data.cache, tmp_path / "older")
    (tmp_path / "older/storage/log/1").unlink()
    before = contents(tmp_path)
    for attempt in (
        lambda: restore(backup, data),
        lambda: restore(backup, other),
        lambda: back_up(backup, data),
        lambda: back_up(other, backup),
        lambda: back_up(Data(tmp_path / "older"), backup),
        backup.log,
    ):
        with refused("conflict"):
            attempt()
    assert contents(tmp_path) == before


def test_a_restore_that_was_cut_short_is_not_served_and_can_be_resumed(data, tmp_path):
    backup, restored = Data(tmp_path / "backup"), Data(tmp_path / "restored")
    back_up(data, backup)
    restore(backup, restored)
    for key in ("format/1", "log/1"):
        (restored.cache / "storage" / key).unlink()
    with refused("integrity", "no format mark"):
        restored.log(create=True)
    assert restore(backup, restored).copied == 1


def test_migrations_run_in_order_and_again_after_a_failure(data, monkeypatch):
    ran = []

    def flaky(storage):
        ran.append(3)
        if ran.count(3) == 1:
            raise ScellisError.of("failed", "cut short")

    with monkeypatch.context() as patch:
        patch.setattr(formats, "MIGRATIONS", [lambda storage: ran.append(2), flaky])
        with refused("failed"):
            formats.migrate(data.storage)
        with refused("conflict", "format 2, not 3"):
            data.log()
        formats.migrate(data.storage)
        assert ran == [2, 3, 3] and fsck(data).events == 3
    with refused("integrity", "has format 3; this Scellis reads up to 1"):
        data.log(create=True)


def test_the_commands(data, tmp_path, home):
    operator, empty = User(home, "http://127.0.0.1:1"), tmp_path / "empty"
    empty.mkdir()
    operator.does(tmp_path, "registry", "backup", "backup", "--data", "data")
    assert operator.does(tmp_path, "registry", "restore", "backup")["events"] == 3
    assert operator.does(tmp_path, "registry", "fsck")["key"] == data.public_key()
    assert operator.does(tmp_path, "registry", "migrate") == {"from": 1, "to": 1}
    [error] = operator.is_refused(empty, "registry", "fsck", "--data", "typo")
    assert "there is no registry in typo" in error["message"] and not any(empty.iterdir())


def test_a_thread_that_ends_leaves_no_file_of_the_index_open(tmp_path):
    def files_after_a_reader():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: log.view().pack_digest("ada/tools@1")).result()
        return psutil.Process().num_fds()

    with closing(open_log(tmp_path)) as log:
        first = files_after_a_reader()
        assert max(files_after_a_reader() for _ in range(5)) <= first
